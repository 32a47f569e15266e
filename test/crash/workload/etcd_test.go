package workload

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/etcd/controller"
	"stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/test/crash/fault"
)

// etcd simulates a cluster's members and agents. It has a roster and a leader, and no keys.
type etcd struct {
	*site
	volumes []*etcdVolume
	// token is that of the one cluster that may ever be founded.
	token  string
	roster []*pb.Member
	leader uint64
	serial uint64
	// served means that there has been a quorum, and lost is the member whose volume the flow has taken.
	served bool
	lost   uint64
}

// etcdVolume is a claim's, and has the pod that runs on it, if any.
type etcdVolume struct {
	name, mark string
	claim, pod types.UID
	// member is zero while it is empty.
	member uint64
	// followed counts the rounds in which it has had a leader.
	followed int
	files    string
}

// caughtUp takes two rounds, so that the operator sees a learner that is not ready.
func (v *etcdVolume) caughtUp() bool { return v.followed >= 2 }

func (e *etcd) reconciler(operator workload.Operator) reconcile.Reconciler {
	return controller.Kind.Reconciler(operator)
}

func (e *etcd) declared() *v1alpha1.EtcdCluster {
	return fault.One[*v1alpha1.EtcdCluster](e.mirror, e.namespace, clusterName)
}

func (e *etcd) cluster() (client.Object, []metav1.Condition) {
	if cluster := e.declared(); cluster != nil {
		return cluster, currentConditions(cluster, cluster.Status.Conditions)
	}
	return nil, nil
}

func (e *etcd) next() uint64 {
	e.serial++
	return e.serial
}

func (e *etcd) fill(volume *etcdVolume, member uint64) {
	volume.member, volume.mark, volume.followed = member, fmt.Sprint("mark", e.next()), 0
}

func (e *etcd) entry(id uint64) *pb.Member {
	return first(e.roster, func(m *pb.Member) bool { return m.ID == id })
}

// process is nil unless the member is listed and runs.
func (e *etcd) process(id uint64) *etcdVolume {
	return first(e.volumes, func(v *etcdVolume) bool { return v.member == id && v.pod != "" && e.entry(id) != nil })
}

func (e *etcd) voters() (running, all []uint64) {
	for _, m := range e.roster {
		if !m.IsLearner {
			all = append(all, m.ID)
		}
		if !m.IsLearner && e.process(m.ID) != nil {
			running = append(running, m.ID)
		}
	}
	return running, all
}

func (e *etcd) hasQuorum() bool {
	running, all := e.voters()
	return 2*len(running) > len(all)
}

func (e *etcd) in(pod *corev1.Pod) *etcdVolume {
	return first(e.volumes, func(v *etcdVolume) bool { return v.pod == pod.UID })
}

func (e *etcd) files() string {
	return contract.Files{Size: e.mounted(manifest.MembersName(clusterName), contract.SizeFile)}.Digest()
}

func (e *etcd) start(pod *corev1.Pod) string {
	claim := e.claim(claimOf(pod.Name)).UID
	volume := first(e.volumes, func(v *etcdVolume) bool { return v.claim == claim })
	if volume == nil {
		volume = &etcdVolume{name: pod.Name, claim: claim}
		e.fill(volume, 0)
		e.volumes = append(e.volumes, volume)
	}
	uid := pod.UID
	volume.pod, volume.files = uid, e.files()
	ip, listeners := e.listen(contract.ClientPort, contract.AgentPort)
	e.serveHTTP(listeners[1], func(w http.ResponseWriter, r *http.Request) {
		if volume.pod != uid {
			hangUp()
		}
		e.serveAgent(volume, w, r)
	})
	e.serveGRPC(listeners[0], volume)
	return ip
}

func (e *etcd) serveAgent(volume *etcdVolume, w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == contract.GetState.Path {
		sendJSON(w, contract.State{
			Namespace: e.namespace, Member: volume.name, Mark: volume.mark, Empty: volume.member == 0, Data: volume.member != 0, Files: volume.files, FreeBytes: 1 << 30,
		})
		return
	}
	var order contract.Order
	e.must(json.NewDecoder(r.Body).Decode(&order))
	e.serveOrder(w, fmt.Sprint(volume.name, ": ", order.Action), func() error { return e.obey(volume, order) })
}

func (e *etcd) obey(volume *etcdVolume, order contract.Order) error {
	starts := order.Action == contract.Found || order.Action == contract.Join
	if order.Mark != volume.mark || starts != (volume.member == 0) {
		return errors.New("the volume is not the one that was meant")
	}
	switch order.Action {
	case contract.SetAside, contract.Discard:
		if e.entry(volume.member) != nil {
			e.breaks("a member keeps its data")
		}
		e.fill(volume, 0)
		return nil
	case contract.Found:
		e.found(order)
	case contract.Join:
	default:
		e.breaks("only orders that are simulated are given, and %s is not", order.Action)
	}
	entry := first(e.roster, func(m *pb.Member) bool { return strings.Contains(m.PeerURLs[0], "//"+volume.name+".") })
	switch {
	case entry == nil || strings.Count(order.Peers, "=") != len(e.roster):
		e.breaks("a member starts with the roster that has it, and not with %s", order.Peers)
	case entry.Name != "":
		e.breaks("an empty volume never takes an ID that has been used")
	default:
		entry.Name = volume.name
		e.fill(volume, entry.ID)
	}
	return nil
}

func (e *etcd) found(order contract.Order) {
	if e.token == "" {
		e.token = order.Token
		for peer := range strings.SplitSeq(order.Peers, ",") {
			_, url, _ := strings.Cut(peer, "=")
			e.roster = append(e.roster, &pb.Member{ID: e.next(), PeerURLs: []string{url}})
		}
	}
	if order.Token != e.token {
		e.breaks("there is never a second cluster")
	}
}

func (e *etcd) stop(pod *corev1.Pod) {
	if volume := e.in(pod); volume != nil {
		volume.pod, volume.followed = "", 0
	}
}

func (e *etcd) ready(pod *corev1.Pod) bool {
	volume := e.in(pod)
	running, _ := e.voters()
	return volume != nil && volume.caughtUp() && e.hasQuorum() && slices.Contains(running, volume.member)
}

// led reports whether a quorum follows a leader.
func (e *etcd) led() bool { return e.hasQuorum() && e.process(e.leader) != nil }

func (e *etcd) tick() {
	for _, volume := range e.volumes {
		if volume.files = e.files(); e.led() && e.process(volume.member) != nil {
			volume.followed++
		}
	}
	if running, _ := e.voters(); e.hasQuorum() && !e.led() {
		e.leader, e.served = running[0], true
	}
}

func (e *etcd) check() {
	if cluster := e.declared(); cluster != nil {
		e.checkRetention(cluster.Spec.Storage)
	}
	if e.served && !e.deleted && !e.hasQuorum() {
		e.breaks("the quorum is kept")
	}
	for _, volume := range e.volumes {
		if entry := e.entry(volume.member); entry != nil && !entry.IsLearner && entry.ID != e.lost && !e.keeps(volume.claim) && !e.givenUp() {
			e.breaks("a voter's claim is neither retired nor deleted, as that of %s is", volume.name)
		}
	}
}

func (e *etcd) checkStop(pod *corev1.Pod) {
	// No flow here restarts a member.
	if volume := e.in(pod); volume != nil && e.entry(volume.member) != nil && volume.member != e.lost && !e.deleted {
		e.breaks("a pod stops only once its member has left, and %s has not", pod.Name)
	}
}

func (e *etcd) checkDeclared() {
	cluster := e.declared()
	running, _ := e.voters()
	counts := []int{len(running), len(e.roster), len(fault.All[*corev1.Pod](e.mirror)), len(cluster.Status.Members)}
	if slices.Min(counts) != int(cluster.Spec.Members) || slices.Max(counts) != int(cluster.Spec.Members) {
		e.breaks("a cluster that is Ready is as declared, and has not %v voters, members, pods and rows", counts)
	}
}
