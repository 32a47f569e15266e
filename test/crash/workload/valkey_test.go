package workload

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/controller"
	"stowage.dev/stowage/internal/valkey/manifest"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/test/crash/fault"
)

// fixedSetting takes a restart.
const fixedSetting = "io-threads"

// allKeys are one that stays, and two of one slot that moves when there are two shards.
var allKeys = []key{{7, 0}, {9000, 0}, {9000, 1}}

// valkey simulates a cluster's servers and agents, and a client that writes every key in every round.
type valkey struct {
	*site
	// keyByKey makes them Redis 7.2, and not Valkey 9.1.
	keyByKey bool
	servers  []*valkeyServer
	// acknowledged has the last write to each key.
	acknowledged map[key]int
}

func (v *valkey) reconciler(operator workload.Operator) reconcile.Reconciler {
	return controller.Kind.Reconciler(operator)
}

func (v *valkey) declared() *v1alpha1.ValkeyCluster {
	return fault.One[*v1alpha1.ValkeyCluster](v.mirror, v.namespace, clusterName)
}

func (v *valkey) cluster() (client.Object, []metav1.Condition) {
	if cluster := v.declared(); cluster != nil {
		return cluster, currentConditions(cluster, cluster.Status.Conditions)
	}
	return nil, nil
}

func (v *valkey) in(pod *corev1.Pod) *valkeyServer {
	return first(v.running(), func(s *valkeyServer) bool { return s.pod == pod.UID })
}

func (v *valkey) start(pod *corev1.Pod) string {
	claim := v.claim(claimOf(pod.Name)).UID
	owner := types.UID(pod.Annotations[v1alpha1.OwnerAnnotation])
	s := first(v.servers, func(s *valkeyServer) bool { return s.claim == claim })
	if s != nil && s.owner != owner && slices.Contains(pod.Spec.Containers[0].Args, "--start-empty=true") {
		s.claim, s = "", nil
	}
	if s == nil {
		s = &valkeyServer{
			line: &line{member: pod.Labels[v1alpha1.MemberLabel]}, id: nodeID(len(v.servers) + 1), claim: claim,
			migrating: map[int]nodeID{}, importing: map[int]nodeID{}, keys: map[key]int{},
		}
		s.view, v.servers = map[nodeID]*line{s.id: s.line}, append(v.servers, s)
	}
	process := &valkeyProcess{pod: pod.UID, image: pod.Spec.Containers[0].Image}
	ip, listeners := v.listen(server.Port, contract.AgentPort)
	v.serveHTTP(listeners[1], func(w http.ResponseWriter, _ *http.Request) {
		if s.valkeyProcess != process {
			hangUp()
		}
		sendJSON(w, contract.State{Namespace: v.namespace, Member: s.member, Started: true, Ready: s.ready(), Electable: true, Applied: s.applied, FreeBytes: 1 << 30})
	})
	s.ip, s.owner, s.valkeyProcess, s.forgotten = ip, owner, process, map[nodeID]bool{}
	s.applied, s.config = v.files(s)
	s.settings = maps.Clone(s.config)
	go v.serveRESP(listeners[0], func(words []string) reply {
		if s.valkeyProcess != process || v.injector.Dead() {
			return ""
		}
		return v.answer(s, words)
	})
	return ip
}

func (v *valkey) files(s *valkeyServer) (digest string, config map[string]string) {
	config = map[string]string{}
	mounted := fault.One[*corev1.ConfigMap](v.mirror, v.namespace, s.member)
	if mounted == nil {
		return s.applied, maps.Clone(s.config)
	}
	text := []byte(mounted.Data[contract.ConfigFile])
	v.must(json.Unmarshal(text, &config))
	return contract.FilesDigest(v.mounted(manifest.ServersName(clusterName), contract.SharedFile), text), config
}

// answer makes a crash point of each command that changes a server, but of SETSLOT only for a slot that has keys.
func (v *valkey) answer(s *valkeyServer, words []string) (said reply) {
	verb, words := words[0], words[1:]
	if verb == "CLUSTER" || verb == "CONFIG" || verb == "FUNCTION" {
		verb, words = verb+" "+words[0], words[1:]
	}
	if said = v.query(s, verb, words); said != "" {
		return said
	}
	if verb == "CLUSTER SETSLOT" && !slices.Contains(allKeys, key{slot: number(words[0])}) {
		return v.change(s, verb, words)
	}
	err := v.command(strings.Join(slices.Concat([]string{s.member + ":", verb}, words[:min(len(words), 3)]), " "), func() error {
		said = v.change(s, verb, words)
		if v.replicate(false); said != accepted {
			return errors.New(strings.TrimSpace(string(said)))
		}
		return nil
	})
	if unanswered(err) {
		return ""
	}
	return cmp.Or(said, refused("injected"))
}

func (v *valkey) stop(pod *corev1.Pod) {
	if s := v.in(pod); s != nil {
		s.valkeyProcess = nil
		v.replicate(false)
	}
}

func (v *valkey) ready(pod *corev1.Pod) bool {
	s := v.in(pod)
	return s != nil && s.ready()
}

func (v *valkey) tick() {
	for _, s := range v.running() {
		v.broadcast(s)
		v.applyFiles(s)
	}
	v.replicate(true)
	for _, s := range v.running() {
		v.goOn(s)
		s.up = s.up || !slices.Contains(s.owners[:], 0)
	}
	for _, k := range allKeys {
		if s := v.route(k); s != nil && s.up && s.keys[k] == v.acknowledged[k] {
			if len(v.acknowledged) == 0 {
				v.loadFunctions()
			}
			s.keys[k]++
			v.acknowledged[k]++
		}
	}
	v.replicate(false)
}

// loadFunctions is done once, on the primaries that a client knows at its first write.
func (v *valkey) loadFunctions() {
	for _, s := range v.running() {
		if s.serves() {
			s.functions = "code"
		}
	}
}

// applyFiles is the agent's: it sets what has changed in the mounted config.
func (v *valkey) applyFiles(s *valkeyServer) {
	had := s.config
	s.applied, s.config = v.files(s)
	for name, value := range s.config {
		if name == fixedSetting || value == had[name] {
			continue
		}
		if cluster := v.declared(); cluster != nil && s.settings[name] == string(cluster.Spec.Config[name]) && value != s.settings[name] && !v.edited {
			v.breaks("a setting never goes back, as %s does on %s", name, s.member)
		}
		s.settings[name] = value
	}
}

func (v *valkey) check() {
	if cluster := v.declared(); cluster != nil {
		v.checkRetention(cluster.Spec.Storage)
		v.checkReturns()
	}
	for k, last := range v.acknowledged {
		if !v.givenUp() && first(v.servers, func(s *valkeyServer) bool { return s.keys[k] == last && v.keeps(s.claim) }) == nil {
			v.breaks("a claim that stays has the last write to key %v", k)
		}
		if s := v.route(k); !v.deleted && (s == nil || s.keys[k] != last) {
			v.breaks("a client finds the last write to key %v", k)
		}
	}
	if v.deleted || len(v.acknowledged) == 0 {
		return
	}
	running := v.running()
	for _, s := range running {
		if s.serves() && s.functions == "" {
			v.breaks("a primary has the functions before it has slots, and %s has not", s.member)
		}
		if v.keyByKey && s.linkUp && !s.fenced && len(v.reach(s, s.follows).migrating) > 0 {
			v.breaks("no Redis replica can be elected while its primary has slots open, as %s can", s.member)
		}
	}
	for slot := range server.SlotCount {
		if !slices.ContainsFunc(running, func(s *valkeyServer) bool { return s.owners[slot] == s.id }) {
			v.breaks("slot %d has a holder", slot)
			return
		}
	}
}

// checkReturns looks for a new node over the claim of one that the operator has removed. The others have forgotten that
// identity, and its keys are old. Only a cluster that is created again takes its servers back as they were.
func (v *valkey) checkReturns() {
	for _, s := range v.servers {
		node, claim := fault.One[*v1alpha1.ValkeyNode](v.mirror, v.namespace, s.member), v.claim(claimOf(contract.Host(s.member)))
		switch {
		case v.deleted || node == nil || claim == nil || claim.UID != s.claim || node.UID == s.owner || node.Spec.StartEmpty:
		case len(s.view) == 1 && !s.serves() && len(s.keys) == 0:
			// It was removed before it had claims to mark, and has met nobody. The new node is how they get marked.
			s.owner = node.UID
		default:
			v.breaks("a server that was removed does not return with its identity and keys, as %s would", s.member)
		}
	}
}

func (v *valkey) checkStop(pod *corev1.Pod) {
	if s := v.in(pod); s != nil && s.serves() && !v.deleted {
		v.breaks("no primary that serves is stopped, as %s is", s.member)
	}
}

func (v *valkey) checkDeclared() {
	spec, running := v.declared().Spec, v.running()
	if len(running) != int(spec.Shards*(1+*spec.Replicas)) || len(v.acknowledged) != len(allKeys) {
		v.breaks("a cluster that is Ready has its servers and takes writes, and not %d and %v", len(running), v.acknowledged)
	}
	for _, s := range running {
		slots := len(slices.DeleteFunc(slices.Clone(s.owners[:]), func(owner nodeID) bool { return owner != cmp.Or(s.follows, s.id) }))
		configured := maps.EqualFunc(s.settings, spec.Config, func(has string, wanted v1alpha1.Setting) bool { return has == string(wanted) })
		if !s.ready() || slots != server.SlotCount/int(spec.Shards) || len(s.view) != len(running) || len(s.migrating)+len(s.importing) > 0 ||
			s.image != spec.Image || s.fenced || !configured {
			v.breaks("a cluster that is Ready is as declared, and %s is not: %+v\n%s", s.member, *s.valkeyProcess, s.nodes())
		}
	}
}
