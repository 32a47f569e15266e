package plan

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/manifest"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/internal/workload"
)

const (
	tickTime = 2 * time.Second
	// The container of one image never starts. The server of the other runs, but never gets a copy.
	broken, unsyncing = "broken", "unsyncing"
	// fixedSetting takes a restart.
	fixedSetting = "io-threads"
)

// site stands in for Kubernetes, the agents and the volume engine.
type site struct {
	now     time.Time
	cluster *v1alpha1.ValkeyCluster
	version string
	redis   bool
	nodes   map[string]*v1alpha1.ValkeyNode
	pods    map[string]*pod
	// departing pods have no node, or have been replaced.
	departing []*pod
	disks     map[string]*disk
	changes   []v1alpha1.VolumeChange
	asked     map[string]time.Time
	syncs     Syncs
	// hosts places pods, by member. Those that are stuck get no pod that runs, and no volume that they do not have yet.
	hosts map[string]string
	stuck map[string]bool

	serial int
	epoch  uint64
}

type disk struct {
	claim    *corev1.PersistentVolumeClaim
	owner    *metav1.ObjectMeta
	identity *identity
	keyspace *keyspace
}

type pod struct {
	// process is nil while the server does not run.
	*process
	// node is as it was when the pod was made.
	node      *v1alpha1.ValkeyNode
	ip, image string
	created   time.Time
	// kept is the nodes.conf in its emptyDir.
	kept *identity
	// gated means that the agent runs, and holds the server back.
	gated, stopping, cut, lags bool
	// readyAt is when its kubelet last said that it was Ready, and unreadyAt when it last did not.
	readyAt, unreadyAt time.Time
}

func (p *pod) ready() bool {
	return p.process != nil && p.up && !p.stopping && (p.Serves() || p.linkUp)
}

func sorted[V any](byName map[string]V) []V {
	var values []V
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		values = append(values, byName[name])
	}
	return values
}

func (s *site) running() []*pod {
	return slices.DeleteFunc(append(sorted(s.pods), s.departing...), func(p *pod) bool { return p.process == nil })
}

func (s *site) mates(p *pod) []*pod {
	return slices.DeleteFunc(sorted(s.pods), func(mate *pod) bool {
		return mate.node.Name == p.node.Name || mate.node.Spec.Shard != p.node.Spec.Shard
	})
}

func (s *site) disk(volume, member string) *disk { return s.disks[manifest.ClaimName(volume, member)] }

// tick lets everything but the operator take a turn.
func (s *site) tick() {
	s.now = s.now.Add(tickTime)
	s.stopPods()
	s.changeVolumes()
	for _, node := range sorted(s.nodes) {
		s.keepPod(node)
	}
	s.gossip()
	s.replicate()
	s.elect()
	for _, p := range s.pods {
		if p.ready() && !p.cut {
			p.readyAt = s.now
		} else {
			p.unreadyAt = s.now
		}
	}
}

func (s *site) stopPods() {
	for _, p := range s.running() {
		for _, heir := range s.mates(p) {
			if p.stopping && !p.lags && p.Serves() && len(p.migrating)+len(p.importing) == 0 && heir.ready() && heir.PrimaryID == p.ID {
				s.handOver(heir)
			}
		}
	}
	gone := func(p *pod) bool { return p.stopping && !p.lags && !p.cut }
	s.departing = slices.DeleteFunc(s.departing, gone)
	maps.DeleteFunc(s.pods, func(_ string, p *pod) bool { return gone(p) })
	maps.DeleteFunc(s.disks, func(_ string, d *disk) bool {
		member := d.claim.Labels[v1alpha1.MemberLabel]
		return len(d.claim.OwnerReferences) > 0 && s.nodes[member] == nil && !s.departs(member)
	})
}

func (s *site) departs(member string) bool {
	return slices.ContainsFunc(s.departing, func(p *pod) bool { return p.node.Name == member })
}

func (s *site) changeVolumes() {
	if len(s.changes) == 0 {
		return
	}
	change := &s.changes[0]
	switch p := s.pods[change.Spec.StatefulSet]; {
	case p == nil:
		s.changes = s.changes[1:]
	case s.mayEvict(p):
		p.stopping, change.Status.Hold = true, &v1alpha1.Hold{}
	}
}

func (s *site) mayEvict(p *pod) bool {
	healthy := int32(0)
	for _, mate := range s.mates(p) {
		if mate.ready() && !mate.cut {
			healthy++
		}
	}
	return p.process == nil || (!p.ready() && s.cluster.Spec.Storage.Persistent()) || healthy >= s.observe().Budgets(false)[p.node.Spec.Shard]
}

func (s *site) keepPod(node *v1alpha1.ValkeyNode) {
	volumes := manifest.Volumes(&node.Spec.Server)
	switch p := s.pods[node.Name]; {
	case p == nil && (len(volumes) == 0 || !s.departs(node.Name)):
		s.serial++
		s.pods[node.Name] = &pod{node: node, ip: fmt.Sprint("ip-", s.serial), image: node.Spec.Server.Image, created: s.now}
		for _, volume := range volumes {
			if claim := volume.Template(node.Labels); s.disk(volume.Name, node.Name) == nil {
				claim.Name = manifest.ClaimName(volume.Name, node.Name)
				s.disks[claim.Name] = &disk{claim: &claim}
			}
		}
	case p == nil:
	case len(volumes) == 0 && p.node.Spec.Revision != node.Spec.Revision:
		p.stopping = true
	case p.process == nil && !p.stopping && !p.lags && !s.stuck[node.Name]:
		for _, volume := range volumes {
			claim := s.disk(volume.Name, node.Name).claim
			claim.Spec.VolumeName, claim.Status.Capacity = "pv-"+claim.Name, claim.Spec.Resources.Requests
		}
		if p.image != broken {
			s.start(p)
		}
	}
}

func (s *site) start(p *pod) {
	name, kept, keys := p.node.Name, &p.kept, newKeyspace()
	intact := false
	for _, volume := range manifest.Volumes(&p.node.Spec.Server) {
		d := s.disk(volume.Name, name)
		if p.node.Spec.StartEmpty && (d.owner == nil || d.owner.UID != p.node.UID) {
			d.identity, d.keyspace = nil, nil
		}
		if d.owner = &p.node.ObjectMeta; d.identity != nil || *kept == nil {
			kept = &d.identity
		}
		if d.keyspace != nil {
			keys, intact = d.keyspace, !d.keyspace.damaged
		}
	}
	if *kept != nil && (*kept).guarded() && !intact {
		var forget bool
		if p.gated, forget = s.gate(p, *kept); p.gated {
			return
		} else if forget && !keys.damaged {
			*kept = nil
		}
	}
	if keys.damaged && (*kept).Replica && slices.ContainsFunc(s.mates(p), func(mate *pod) bool { return mate.serving() && !mate.cut && !p.cut }) {
		keys = newKeyspace()
	}
	if keys.damaged = false; *kept != nil && !(*kept).Replica {
		keys.migrating, keys.importing = (*kept).marks.migrating, (*kept).marks.importing
	}
	if *kept == nil {
		s.serial++
		me := &line{Node: server.Node{ID: fmt.Sprintf("%s#%d", name, s.serial), Hostname: contract.Host(name) + ".servers"}}
		*kept = &identity{line: me, view: map[string]*line{me.ID: me}}
	}
	p.process = &process{identity: *kept, keyspace: keys, redis: s.redis, lockedOut: locksOut(s.nodes[name])}
	p.Fenced = false
	p.IP, p.banned, p.marks = p.ip, map[string]time.Time{}, keys
	for _, l := range p.view {
		l.heard = s.now
	}
	for _, volume := range manifest.Volumes(&p.node.Spec.Server) {
		d := s.disk(volume.Name, name)
		if d.identity = p.identity; volume.Name == contract.DataVolume {
			d.keyspace = keys
		}
	}
}

// gate keeps a primary that has lost its data from wiping a replica.
func (s *site) gate(p *pod, was *identity) (wait, forget bool) {
	var heir *pod
	for _, mate := range s.mates(p) {
		if mate.process != nil && !mate.cut && !p.cut && was.replacedBy(mate.process) && (heir == nil || mate.Epoch > heir.Epoch) {
			heir = mate
		}
	}
	if heir != nil {
		if was.Slots.Common(heir.Slots).Count() == was.Slots.Count() {
			was.demote(heir.Node)
		}
		return false, false
	}
	for _, node := range sorted(s.nodes) {
		mate, data := s.pods[node.Name], s.disk(contract.DataVolume, node.Name)
		switch {
		case node.Name == p.node.Name || node.Spec.Shard != p.node.Spec.Shard:
		case mate == nil || mate.cut || p.cut:
			wait = wait || was.hasMet(node.Name)
		case mate.process == nil && (!mate.gated || (data != nil && data.keyspace != nil)):
			wait = true
		case mate.process == nil:
		case mate.PrimaryID == was.ID && (len(mate.keys) > 0 || (was.Serves() && mate.holdsCopy())):
			if s.wouldBeElected(mate) || !slices.ContainsFunc(s.mates(p), func(other *pod) bool { return other.cut || other.serving() }) {
				s.takeOver(mate)
				maps.Copy(mate.migrating, was.marks.migrating)
				maps.Copy(mate.importing, was.marks.importing)
			}
			return true, false
		case len(mate.keys) > 0 && was.Serves() && !was.marks.damaged && s.missedPromotion(mate):
			forget = true
		case len(mate.keys) > 0 && (was.Serves() || len(was.marks.importing) > 0):
			wait = true
		}
	}
	return wait, forget || p.node.Spec.Server.Storage.Persistent()
}

func (s *site) missedPromotion(p *pod) bool {
	return !p.Serves() && (!p.Replica || slices.ContainsFunc(s.mates(p), func(former *pod) bool {
		return former.process != nil && !former.cut && former.Replica && former.ID == p.PrimaryID
	}))
}

func (i *identity) guarded() bool { return i.Serves() || (!i.Replica && len(i.view) > 1) }

func locksOut(node *v1alpha1.ValkeyNode) bool { return node.Spec.Server.Config["maxclients"] == "1" }

func (i *identity) replacedBy(mate *process) bool {
	if i.Serves() {
		return mate.Serves() && mate.Epoch >= i.Epoch
	}
	return mate.Serves() || (!mate.Replica && len(mate.keys) > 0)
}

func (i *identity) demote(heir server.Node) {
	heir.Slots = i.Slots.Common(heir.Slots)
	i.view[heir.ID] = &line{Node: heir}
	i.Replica, i.PrimaryID, i.Slots = true, heir.ID, nil
}

// hasMet is all that the agent knows of a mate that it cannot reach.
func (i *identity) hasMet(member string) bool {
	for _, l := range i.view {
		if contract.MemberOf(l.Hostname) == member {
			return true
		}
	}
	return false
}

func (p *pod) serving() bool { return p.process != nil && p.Serves() }

func (s *site) observe() State {
	state := State{Now: s.now, Cluster: s.cluster, Changes: slices.Clone(s.changes), Asked: s.asked, Syncs: s.syncs, Claims: map[string]*corev1.PersistentVolumeClaim{}}
	for name, d := range s.disks {
		state.Claims[name] = d.claim.DeepCopy()
	}
	for _, node := range sorted(s.nodes) {
		m := s.probe(node.Name, s.pods[node.Name])
		m.Node, m.Revised = node, true
		state.Members = append(state.Members, m)
	}
	for _, p := range s.departing {
		state.Departing = append(state.Departing, s.probe(p.node.Name, p))
	}
	if len(manifest.Volumes(&s.cluster.Spec.ValkeyServer)) > 0 {
		said := &report.Report{Reason: v1alpha1.ReasonSatisfied}
		if len(s.changes) > 0 {
			said = report.Progressing("Changing a volume.")
		}
		state.Policy = policyThatSays(said)
	}
	return state
}

func policyThatSays(said *report.Report) *v1alpha1.VolumePolicy {
	policy := &v1alpha1.VolumePolicy{ObjectMeta: metav1.ObjectMeta{Name: "db"}}
	said.SetConditions(&policy.Status.Conditions, 0, time.Time{})
	return policy
}

func (s *site) probe(name string, p *pod) *Member {
	m := &Member{Name: name}
	if p == nil {
		return m
	}
	m.Pod = s.describe(p)
	if p.cut || (p.process == nil && !p.gated) {
		m.ProbeError = errors.New("no route")
		return m
	}
	m.Agent = &contract.State{Started: p.process != nil, Stopping: p.stopping, Ready: p.ready(), Electable: true, FreeBytes: 1 << 30}
	if p.process == nil {
		m.Agent.Waiting = &contract.Wait{Cause: contract.CauseReplicas, Message: "It waits for a replica."}
		return m
	}
	if p.lockedOut {
		m.ProbeError, m.Agent.Full = io.EOF, true
		return m
	}
	m.Server = &server.Facts{
		View: p.snapshot(s.now), HasFunctions: p.functions, Valkey: !s.redis, Version: s.version, ClusterUp: p.knowsAllSlots(), Keys: int64(len(p.keys)),
		LinkUp: p.linkUp, Linked: p.Replica && !p.linked.IsZero(), Offset: p.linked.Unix(), Silence: s.now.Sub(p.linked),
	}
	return m
}

func (s *site) describe(p *pod) *corev1.Pod {
	described := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: contract.Host(p.node.Name), CreationTimestamp: metav1.NewTime(p.created),
			Annotations: map[string]string{v1alpha1.RevisionAnnotation: manifest.Revision(p.node), v1alpha1.OwnerAnnotation: string(p.node.UID)},
		},
		Spec:   corev1.PodSpec{NodeName: s.hosts[p.node.Name]},
		Status: corev1.PodStatus{PodIP: p.ip, Phase: corev1.PodPending},
	}
	if p.stopping {
		described.DeletionTimestamp = &metav1.Time{Time: s.now}
	}
	container := corev1.ContainerStatus{Name: workload.ServerContainer}
	if p.process != nil || p.gated {
		described.Status.Phase, container.State.Running = corev1.PodRunning, &corev1.ContainerStateRunning{StartedAt: described.CreationTimestamp}
	} else if p.image == broken {
		container.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}
	}
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(p.readyAt)}
	if p.ready() && !p.cut {
		ready.Status, ready.LastTransitionTime = corev1.ConditionTrue, metav1.NewTime(p.unreadyAt)
	}
	described.Status.ContainerStatuses, described.Status.Conditions = []corev1.ContainerStatus{container}, []corev1.PodCondition{ready}
	return described
}

// take does a step, or the first half of one that has two.
func (s *site) take(step Step, cutShort bool) {
	name := step.On.Name
	switch p := s.pods[name]; step.Action {
	case Create:
		s.serial++
		step.Node.UID = uid(s.serial)
		s.nodes[name] = step.Node
	case Update:
		s.nodes[name] = step.Node
	case Evict, Delete:
		p.stopping = p.stopping || step.Action == Delete || s.mayEvict(p)
	case Retire, Reclaim:
		for _, volume := range manifest.Volumes(&step.On.Node.Spec.Server) {
			if d := s.disk(volume.Name, name); d != nil {
				mark(d.claim, step.Action == Retire, step.On.Node.Spec.StandIn)
			}
		}
		if step.Action == Retire && !cutShort {
			s.deleteNode(name)
		} else if !cutShort {
			s.nodes[name] = s.nodes[name].DeepCopy()
			s.nodes[name].Spec.StartEmpty = false
		}
	case Configure:
		s.configure(name)
	default:
		s.command(p, step, cutShort)
	}
	if p, node := s.pods[name], s.nodes[name]; p != nil && p.process != nil && node.Spec.Server.Config["maxclients"] != "" {
		p.lockedOut = locksOut(node)
	}
}

func mark(claim *corev1.PersistentVolumeClaim, retire, standIn bool) {
	claim.Annotations, claim.OwnerReferences = nil, nil
	if retire {
		claim.Annotations = map[string]string{v1alpha1.RetiredAnnotation: "true"}
	}
	if retire && standIn {
		claim.OwnerReferences = []metav1.OwnerReference{{Kind: "ValkeyNode"}}
	}
}

func (s *site) deleteNode(name string) {
	if p := s.pods[name]; p != nil {
		p.stopping, s.departing = true, append(s.departing, p)
	}
	delete(s.pods, name)
	delete(s.nodes, name)
}

func (s *site) configure(name string) {
	node := s.nodes[name].DeepCopy()
	config := map[string]v1alpha1.Setting{}
	maps.Copy(config, node.Spec.Server.Config)
	for setting, value := range s.cluster.Spec.Config {
		if setting != fixedSetting {
			config[setting] = value
		}
	}
	if node.Spec.Server.Config, node.Annotations = config, nil; !maps.Equal(config, s.cluster.Spec.Config) {
		node.Annotations = map[string]string{v1alpha1.NeedsRestartAnnotation: ConfigDigest(s.cluster)}
	}
	s.nodes[name] = node
}
