package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

const etcdRequestTime = 10 * time.Second

// Login is what the client Secret has now, and nil without TLS. It expects the Service's name of every server.
func (e *Etcd) Login() *tls.Config {
	e.T.Helper()
	secret := Get[corev1.Secret](e.Namespace, e.Cluster+"-client")
	if secret.Data["ca.crt"] == nil {
		return nil
	}
	pair, err := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
	must.Succeed(e.T, err)
	login := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool(), ServerName: e.Cluster + "." + e.Name + ".svc"}
	login.RootCAs.AppendCertsFromPEM(secret.Data["ca.crt"])
	return login
}

// Dial connects to the address of a pod or a Service. The caller closes the client.
func (e *Etcd) Dial(ip string) *clientv3.Client {
	e.T.Helper()
	// The client checks a certificate against its endpoint's name, which these tests have no DNS to look up.
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{e.Cluster + "." + e.Name + ".svc:2379"}, TLS: e.Login(), Logger: zap.NewNop(),
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 5 * time.Second, // A pod that is lost closes no connection.
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(ip, "2379"))
		})},
	})
	must.Succeed(e.T, err)
	return client
}

// ServiceIP is the address that clients use.
func (e *Etcd) ServiceIP() string {
	e.T.Helper()
	return Get[corev1.Service](e.Namespace, e.Cluster).Spec.ClusterIP
}

// Ask makes some requests of one address, within a time limit.
func (e *Etcd) Ask(ip string, ask func(context.Context, *clientv3.Client) error) error {
	e.T.Helper()
	client := e.Dial(ip)
	defer client.Close()
	ctx, cancel := context.WithTimeout(e.T.Context(), etcdRequestTime)
	defer cancel()
	return ask(ctx, client)
}

// Do is Ask of the Service, again and again until it succeeds.
func (e *Etcd) Do(ask func(context.Context, *clientv3.Client) error) {
	e.T.Helper()
	Eventually(e.T, func() error { return e.Ask(e.ServiceIP(), ask) })
}

// Revision is that of the latest write.
func (e *Etcd) Revision() (revision int64) {
	e.T.Helper()
	e.Do(func(ctx context.Context, client *clientv3.Client) error {
		got, err := client.Get(ctx, "any")
		if err == nil {
			revision = got.Header.Revision
		}
		return err
	})
	return revision
}

// Statuses are what the members say of themselves, by ordinal.
func (e *Etcd) Statuses() []*clientv3.StatusResponse {
	e.T.Helper()
	var statuses []*clientv3.StatusResponse
	for _, pod := range e.Pods() {
		must.Succeed(e.T, e.Ask(pod.Status.PodIP, func(ctx context.Context, client *clientv3.Client) error {
			status, err := client.Status(ctx, client.Endpoints()[0])
			statuses = append(statuses, status)
			return err
		}))
	}
	return statuses
}

// CheckAgreed requires that the pods are the voters of one cluster, the one in the status, and that all have the same
// hash of their keys at one revision. Writes may go on meanwhile.
func (e *Etcd) CheckAgreed() error {
	pods, status := e.Pods(), e.Object().Status
	var revision int64
	var first *clientv3.HashKVResponse
	for _, pod := range pods {
		err := e.Ask(pod.Status.PodIP, func(ctx context.Context, client *clientv3.Client) error {
			got, err := client.Get(ctx, "any")
			if err != nil {
				return err
			}
			if id := fmt.Sprintf("%x", got.Header.ClusterId); id != status.ClusterID {
				return fmt.Errorf("it is of cluster %s, want %s", id, status.ClusterID)
			}
			if err := checkVoters(ctx, client, pods, status.Members); err != nil {
				return err
			}
			if first == nil {
				revision = got.Header.Revision
			}
			hash, err := hashAt(ctx, client, revision, got.Header.Revision)
			switch {
			case err != nil:
				return err
			case first == nil:
				first = hash
			case hash.Hash != first.Hash:
				return fmt.Errorf("its hash at revision %d is %d, and that of pod %s is %d", revision, hash.Hash, pods[0].Name, first.Hash)
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("pod %s: %w", pod.Name, err)
		}
	}
	return nil
}

// hashAt asks for the latest where it can, as etcd has no hash by the number of the revision that it has compacted to.
func hashAt(ctx context.Context, client *clientv3.Client, revision, latest int64) (*clientv3.HashKVResponse, error) {
	if revision == latest {
		if hash, err := client.HashKV(ctx, client.Endpoints()[0], 0); err != nil || hash.HashRevision == revision {
			return hash, err
		}
	}
	return client.HashKV(ctx, client.Endpoints()[0], revision)
}

func checkVoters(ctx context.Context, client *clientv3.Client, pods []corev1.Pod, shown []v1alpha1.EtcdMember) error {
	list, err := client.MemberList(ctx)
	if err != nil {
		return err
	}
	if len(list.Members) != len(pods) {
		return fmt.Errorf("it lists %d members, want %d", len(list.Members), len(pods))
	}
	for _, member := range list.Members {
		inStatus := slices.ContainsFunc(shown, func(row v1alpha1.EtcdMember) bool {
			return row.Name == member.Name && row.ID == fmt.Sprintf("%x", member.ID)
		})
		if member.IsLearner || !inStatus {
			return fmt.Errorf("it lists %v, which is not a voter of %+v", member, shown)
		}
	}
	return nil
}
