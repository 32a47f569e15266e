//go:build bench

package scale

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/test/must"
)

const podsPerNode = 30

// nodeOf spreads a set's pods over different nodes.
func nodeOf(set, ordinal int) int { return set/podsPerNode*replicas + ordinal }

func nodesFor(sets int) int { return nodeOf(sets-1, replicas) }

func nodeName(node int) string { return fmt.Sprint("node-", node) }

// nodeIP is on the loopback interface, as all of 127.0.0.0/8 is on Linux.
func nodeIP(node int) net.IP { return net.IPv4(127, 1, byte(node/250), byte(1+node%250)) }

// kubelets serve the statistics of each node's claims, on an address of its own.
type kubelets struct {
	cache client.Reader
	// flags lead a manager to them.
	flags []string
	// period is how often they measure.
	period atomic.Int64
	asked  []atomic.Int64
}

func (c *cluster) startKubelets(cache client.Reader, nodes int) *kubelets {
	k, port := &kubelets{cache: cache, asked: make([]atomic.Int64, nodes)}, c.freePort()
	k.period.Store(int64(time.Minute))
	var addresses []net.IP
	for node := range nodes {
		addresses = append(addresses, nodeIP(node))
	}
	chain, key, err := cert.GenerateSelfSignedCertKey("kubelet", addresses, nil)
	must.Succeed(c, err)
	pair, err := tls.X509KeyPair(chain, key)
	must.Succeed(c, err)
	k.flags = []string{fmt.Sprint("--kubelet-port=", port), "--usage-ca-file=" + c.file("kubelets.crt", chain)}

	for node, address := range addresses {
		listener, err := tls.Listen("tcp", fmt.Sprintf("%s:%d", address, port), &tls.Config{Certificates: []tls.Certificate{pair}})
		must.Succeed(c, err)
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) { k.summarise(w, request, node) })}
		go func() { _ = server.Serve(listener) }() // It ends with Close.
		c.Cleanup(func() { server.Close() })
	}
	return k
}

func (k *kubelets) summarise(w http.ResponseWriter, request *http.Request, node int) {
	var pods corev1.PodList
	if err := k.cache.List(request.Context(), &pods, client.MatchingFields{podsByNode: nodeName(node)}, client.UnsafeDisableDeepCopy); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	// Each node measures at its own point of the period.
	period := time.Duration(k.period.Load())
	offset := period * time.Duration(node) / time.Duration(len(k.asked))
	measured := time.Now().Add(-offset).Truncate(period).Add(offset)

	var summary stats.Summary
	for i := range pods.Items {
		pod, claim := &pods.Items[i], &corev1.PersistentVolumeClaim{}
		key := client.ObjectKey{Namespace: pod.Namespace, Name: statefulset.ClaimName(volume, pod.Name)}
		if k.cache.Get(request.Context(), key, claim, client.UnsafeDisableDeepCopy) != nil {
			continue
		}
		// A new volume is measured as soon as it is mounted.
		at := measured
		if mounted := pod.CreationTimestamp.Add(2 * time.Second); mounted.After(at) {
			at = mounted
		}
		if at.Before(time.Now()) {
			summary.Pods = append(summary.Pods, stats.PodStats{
				PodRef:      stats.PodReference{Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID)},
				VolumeStats: []stats.VolumeStats{{Name: volume, PVCRef: &stats.PVCReference{Namespace: key.Namespace, Name: key.Name}, FsStats: filesystem(claim, at)}},
			})
		}
	}
	k.asked[node].Add(1)
	_ = json.NewEncoder(w).Encode(summary) // The manager may have been stopped.
}

// filesystem has a use that wavers, as an idle database's does.
func filesystem(claim *corev1.PersistentVolumeClaim, at time.Time) stats.FsStats {
	capacity, used := uint64(claim.Status.Capacity.Storage().Value()), 300<<20+uint64(at.Unix()%7)<<16
	const inodesUsed = 2000
	return stats.FsStats{
		Time: metav1.NewTime(at), CapacityBytes: &capacity, UsedBytes: &used, AvailableBytes: new(capacity - used),
		InodesUsed: new(uint64(inodesUsed)), InodesFree: new(capacity>>14 - inodesUsed),
	}
}

// awaitRounds waits until the manager has asked every kubelet so many more times.
func (k *kubelets) awaitRounds(manager *process, rounds int64) {
	for node := range k.asked {
		k.asked[node].Store(0)
	}
	manager.await(func() error {
		for node := range k.asked {
			if asked := k.asked[node].Load(); asked < rounds {
				return fmt.Errorf("%s has been asked %d times of %d", nodeName(node), asked, rounds)
			}
		}
		return nil
	})
}
