package plan

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/vault/contract"
	"stowage.dev/stowage/internal/workload"
)

var now = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

type edit func(*State)

// state has three nodes that Stowage has unsealed, of which the first is active.
func state(edits ...edit) State {
	st := State{
		Now: now, Replicas: 3, Revision: "r1", Files: "f1", Config: "c1", Keys: Keys{Some: true, Unseal: 5},
		Vault: &v1alpha1.VaultService{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "v"}, Spec: v1alpha1.VaultServiceSpec{Nodes: 3, Unseal: &v1alpha1.VaultUnseal{}},
		},
		Etcd: &v1alpha1.EtcdCluster{Status: v1alpha1.EtcdClusterStatus{ClusterID: "e1"}},
	}
	etcdSays(&report.Report{Reason: v1alpha1.ReasonSatisfied})(&st)
	for i := range 3 {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("v-", i), CreationTimestamp: metav1.NewTime(now),
				Annotations: map[string]string{v1alpha1.RevisionAnnotation: "r1", v1alpha1.StoreAnnotation: "e1"}},
			Status: corev1.PodStatus{
				Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now)}},
				ContainerStatuses: []corev1.ContainerStatus{{Name: workload.ServerContainer, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}},
			},
		}
		st.Nodes = append(st.Nodes, &Node{Name: pod.Name, Pod: pod, Agent: &contract.State{
			Started: true, Active: i == 0, Config: "c1", Applied: "f1", Seal: &contract.Seal{Initialized: true, Threshold: 3},
		}})
	}
	for _, change := range edits {
		change(&st)
	}
	return st
}

func on(change func(*Node), ordinals ...int) edit {
	return func(st *State) {
		for _, i := range ordinals {
			change(st.Nodes[i])
		}
	}
}

func unready(n *Node)   { n.Pod.Status.Conditions[0].Status = corev1.ConditionFalse }
func sealed(n *Node)    { unready(n); n.Agent.Seal.Sealed, n.Agent.Active = true, false }
func blank(n *Node)     { sealed(n); n.Agent.Seal.Initialized = false }
func automatic(n *Node) { sealed(n); n.Agent.Seal.Automatic = true }
func migrating(n *Node) { sealed(n); n.Agent.Seal.Migration = true }
func standby(n *Node)   { n.Agent.Active = false }
func active(n *Node)    { n.Agent.Active = true }
func silent(n *Node)    { n.Agent, n.ProbeError = nil, errors.New("i/o timeout") }
func hanging(n *Node)   { unready(n); n.Agent.Seal, n.Agent.Problem = nil, "deadline exceeded" }
func starting(n *Node)  { unready(n); n.Agent.Seal, n.Agent.Started = nil, false }
func pending(n *Node)   { unready(n); n.Agent, n.Pod.Status.ContainerStatuses = nil, nil }
func absent(n *Node)    { n.Agent, n.Pod = nil, nil }
func stopping(n *Node)  { n.Pod.DeletionTimestamp = new(metav1.NewTime(now)) }
func holding(n *Node)   { sealed(n); n.Agent.HoldsKeys = true }
func rolled(n *Node)    { n.Pod.Annotations[v1alpha1.RevisionAnnotation] = "r2" }

func failing(n *Node) { standby(n); n.Agent.Failure = "failed to setup audit table" }
func noAudit(n *Node) { n.Agent.Unwritable = "/audit/log: read-only file system" }
func older(n *Node)   { n.Agent.Seal.Version = "1.21.4" }

func sidecarRestarted(n *Node) {
	n.Pod.Status.ContainerStatuses = append(n.Pod.Status.ContainerStatuses, corev1.ContainerStatus{
		Name: "sidecar", RestartCount: 1, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(now)}},
		LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1}},
	})
}

func waited(st *State)   { st.Waited = time.Hour }
func upgraded(st *State) { st.Vault.Status.DataVersion = "2.0" }
func revised(st *State)  { st.Revision = "r2" }
func manual(st *State)   { st.Vault.Spec.Unseal, st.Keys = nil, Keys{} }
func noKeys(st *State)   { st.Keys = Keys{} }
func restored(st *State) { st.Etcd.Status.ClusterID = "e2" }
func later(st *State)    { st.Now = now.Add(time.Hour) }
func blocked(st *State)  { st.Blocked = report.Stall(v1alpha1.ReasonInvalidSetting, "Line 1.") }
func oneNode(st *State)  { st.Vault.Spec.Nodes = 1 }

func newEtcd(st *State) {
	st.Etcd.Generation, st.Etcd.Status.ObservedGeneration, st.Etcd.CreationTimestamp = 1, 1, metav1.NewTime(now)
}

func etcdSays(said *report.Report) edit {
	return func(st *State) { said.SetConditions(&st.Etcd.Status.Conditions, 0, now) }
}

var (
	etcdBusy = etcdSays(report.Progressing("Growing."))
	// etcdUnwatched is well, but its disks could not grow by themselves.
	etcdUnwatched = etcdSays(report.Stall(v1alpha1.ReasonAutoGrowBlocked, "No way."))
	etcdFull      = etcdSays(report.Stall(v1alpha1.ReasonDiskFull, "Full."))
	fresh         = on(blank, 0, 1, 2)
)

func TestDecide(t *testing.T) {
	for _, c := range []struct {
		name  string
		state State
		// said is the reason, a colon, and a part of the message.
		steps, said string
	}{
		{"settled", state(), "", "Satisfied:"},
		{"etcd at work", state(etcdBusy), "", "Progressing:EtcdCluster v-etcd: Growing."},
		{"etcd's stall comes before a sealed node", state(etcdFull, manual, on(sealed, 1)), "", "DiskFull:spec.etcd"},
		{"etcd's autoGrow could not act", state(etcdUnwatched), "", "AutoGrowBlocked:EtcdCluster v-etcd: No way."},
		{"etcd has not seen an edit", state(func(st *State) { st.Etcd.Generation++ }), "", "Progressing:Waiting for EtcdCluster"},
		{"no active node", state(on(standby, 0)), "", "Progressing:become active"},
		{"files not loaded", state(func(st *State) { st.Files = "f2" }), "", "Progressing:changed files"},
		{"a silent agent", state(on(silent, 1)), "", "Progressing:i/o timeout"},
		{"silent for long", state(on(silent, 1), later), "", "ServerDown:NetworkPolicy"},
		{"hanging for as long as etcd is away", state(on(hanging, 0, 1, 2), later, etcdBusy), "", "Progressing:EtcdCluster"},

		{"new", state(fresh, noKeys), "Initialize v-0", "Progressing:Initialising"},
		{"new, and the user's", state(fresh, manual), "", "NotInitialized:-n shop v-0 -- vault operator init"},
		{"only the first node initialises", state(fresh, noKeys, on(silent, 0)), "", "Progressing:v-0"},
		{"a blocked autoGrow holds up no initialisation", state(fresh, noKeys, etcdUnwatched), "Initialize v-0", "Progressing:"},
		{"not while etcd is at work", state(fresh, noKeys, etcdBusy), "", "Progressing:EtcdCluster"},
		{"unless it has just been founded", state(fresh, noKeys, etcdBusy, newEtcd), "Initialize v-0", "Progressing:EtcdCluster"},
		{"and has an ID", state(fresh, noKeys, etcdBusy, newEtcd, func(st *State) { st.Etcd.Status.ClusterID = "" }), "", "Progressing:"},
		{"and has no stall", state(fresh, noKeys, etcdFull, newEtcd), "", "DiskFull:"},
		{"and was not founded long ago", state(fresh, noKeys, etcdBusy, newEtcd, later), "", "Progressing:"},
		{"not with a config that is not applied", state(fresh, noKeys, blocked), "", "InvalidSetting:"},
		{"not on a node that is to go", state(fresh, noKeys, revised), "Evict v-0, Evict v-1, Evict v-2", "Progressing:Restarting"},
		{"not over keys", state(fresh), "", "DataMissing:spec.etcd.restore, and then delete the PVCs and pods of v-etcd"},
		{"not if any node has seen data", state(fresh, noKeys, on(func(n *Node) { n.Agent.Seal.Initialized = true }, 2)), "", "KeysMissing:"},
		{"keys are stored before all else", state(on(sealed, 1, 2), on(holding, 0), revised, restored), "Collect v-0", "Progressing:Storing"},
		{"keys that nobody collects", state(on(holding, 0), manual, revised), "", "KeysMissing:Put spec.unseal back"},
		{"a silent node may have them", state(on(sealed, 0, 1, 2), on(silent, 0), noKeys), "", "Progressing:may have the keys"},
		{"keys missing before they are needed", state(noKeys), "", "KeysMissing:has no keys"},

		{"sealed", state(on(sealed, 1, 2)), "Unseal v-1, Unseal v-2", "Progressing:Unsealing"},
		{"sealed while the spec is blocked", state(on(sealed, 1), blocked), "Unseal v-1", "InvalidSetting:"},
		{"sealed, and the user's", state(on(sealed, 1, 2), manual), "", "Sealed:v-1, v-2. Run"},
		{"too few keys", state(on(sealed, 1), func(st *State) { st.Keys.Unseal = 2 }), "", "KeysMissing:takes 3 keys"},
		{"a seal block unseals", state(on(automatic, 1)), "", "Progressing:Vault is sealed"},
		{"a migration is the user's", state(on(migrating, 1)), "", "Sealed:unseal -migrate"},

		{"a roll begins with a standby", state(revised), "Evict v-1", "Progressing:Restarting v-1"},
		{"whichever is active", state(revised, on(standby, 0), on(active, 1)), "Evict v-0", "Progressing:"},
		{"the active node is last", state(revised, on(rolled, 1, 2)), "Evict v-0", "Progressing:"},
		{"it waits for unsealing", state(revised, manual, on(rolled, 1), on(sealed, 1)), "", "Sealed:v-1"},
		{"it waits for readiness", state(revised, on(rolled, 1), on(unready, 1)), "", "Progressing:waits for v-1"},
		{"and for a container that may fail again", state(revised, on(rolled, 1), on(sidecarRestarted, 1)), "", "Progressing:waits for v-1"},
		{"it waits for a pod that stops", state(revised, on(stopping, 1)), "", "Progressing:waits for v-1"},
		{"it waits for a silent node", state(revised, on(rolled, 2), on(silent, 2)), "", "Progressing:waits for v-2"},
		{"and for one that may be active", state(revised, on(silent, 0), later, waited), "", "ServerDown:NetworkPolicy"},
		{"it waits for etcd", state(revised, etcdBusy), "", "Progressing:EtcdCluster"},
		{"but not for a stall that Vault survives", state(revised, etcdFull), "Evict v-1", "DiskFull:"},
		{"the active node stays while etcd takes no writes", state(revised, on(rolled, 1, 2), etcdFull), "", "DiskFull:"},
		{"no node is sealed without the keys", state(revised, noKeys), "", "KeysMissing:copy the secrets out now"},
		{"nor with too few", state(revised, func(st *State) { st.Keys.Unseal = 2 }), "", "KeysMissing:too few keys"},
		{"it waits for the StatefulSet", state(func(st *State) { st.Revision = "" }), "", "Progressing:StatefulSet"},
		{"what serves nobody goes at once", state(revised, on(starting, 1), on(pending, 2)), "Evict v-1, Evict v-2", "Progressing:"},
		{"and is not unsealed first", state(revised, on(sealed, 1)), "Evict v-1", "Progressing:"},
		{"a blocked spec restarts nothing", state(revised, blocked), "", "InvalidSetting:"},
		{"a new pod that got the old config", state(on(func(n *Node) { n.Agent.Config = "c0" }, 2)), "Evict v-2", "Progressing:"},
		{"a restore restarts every node", state(restored), "Delete v-0, Delete v-1, Delete v-2", "Progressing:replaced"},
		{"an etcd with no ID yet restarts none", state(func(st *State) { st.Etcd.Status.ClusterID = "" }, etcdBusy), "", "Progressing:"},

		{"a node that cannot audit stops the roll", state(revised, on(rolled, 1), on(noAudit, 1)), "", "ServerDown:/audit/log: read-only"},
		{"and is not unsealed", state(revised, on(rolled, 1), on(sealed, 1), on(noAudit, 1)), "", "ServerDown:/audit/log"},
		{"the next edit takes it first", state(revised, on(noAudit, 2)), "Evict v-2", "ServerDown:"},
		{"so with a lower version", state(upgraded, revised, on(rolled, 1), on(sealed, 1), on(older, 1)), "", "UnsupportedVersion:vault 1.21"},
		{"even if it unseals itself", state(upgraded, revised, on(rolled, 1), on(older, 1)), "", "UnsupportedVersion:2.0 or later"},
		{"an upgrade goes on past its first active node", state(upgraded, revised, on(rolled, 0), on(older, 1, 2)), "Evict v-1", "Progressing:"},
		{"no node can become active", state(on(failing, 0, 1, 2)), "", "ServerDown:failed to setup audit table"},
		{"a failure that another node has made up for", state(on(failing, 1)), "", "Satisfied:"},
		{"taking the edit back rolls", state(revised, on(failing, 0, 1, 2)), "Evict v-0", "ServerDown:"},
		{"one node at a time", state(revised, manual, on(failing, 0, 1, 2), on(rolled, 0), on(sealed, 0)), "", "Sealed:v-0"},
		{"no further if that does not help", state(revised, on(failing, 0, 1, 2), on(rolled, 0)), "", "ServerDown:"},
		{"not if etcd is the cause", state(revised, on(failing, 0, 1, 2), etcdFull), "", "DiskFull:"},
		{"not without the keys", state(revised, on(failing, 0, 1, 2), noKeys), "", "KeysMissing:"},
		{"not during a failover", state(revised, on(standby, 0)), "", "Progressing:waits for an active node"},
		{"but in the end with no cause known", state(revised, on(standby, 0), waited), "Evict v-0", "ServerDown:No node becomes active"},
		{"a node that an edit has left unready", state(revised, on(unready, 2)), "Evict v-2", "Progressing:"},
		{"or silent", state(revised, on(silent, 2)), "Evict v-2", "Progressing:"},
		{"several may be about to serve", state(revised, on(unready, 1, 2)), "", "Progressing:waits for v-2"},
		{"until that is overdue", state(revised, on(unready, 0, 1, 2), later), "Evict v-1", "ServerDown:not Ready"},
		{"nodes that all hang", state(revised, on(hanging, 0, 1, 2), later), "Evict v-0", "ServerDown:"},
		{"may hold the only keys", state(revised, on(hanging, 0, 1, 2), later, noKeys), "", "KeysMissing:"},

		{"more nodes", state(func(st *State) { st.Replicas = 2 }, on(absent, 2)), "Scale", "Progressing:Scaling to 3"},
		{"fewer", state(oneNode), "Scale", "Progressing:Scaling to 1"},
		{"not the last that is unsealed", state(oneNode, manual, on(sealed, 0)), "", "Sealed:v-0"},
		{"all are sealed", state(oneNode, manual, on(sealed, 0, 1, 2)), "Scale", "Sealed:"},
		{"until they are gone", state(oneNode, func(st *State) { st.Replicas = 1 }), "", "Progressing:v-1, v-2 to stop"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := Decide(c.state)
			var steps []string
			for _, step := range got.Steps {
				steps = append(steps, step.String())
			}
			reason, words, _ := strings.Cut(c.said, ":")
			stalled := reason != v1alpha1.ReasonSatisfied && reason != v1alpha1.ReasonProgressing
			if strings.Join(steps, ", ") != c.steps || got.Report.Reason != reason || got.Report.Stalled != stalled || !strings.Contains(got.Report.Message, words) {
				t.Errorf("Got %q and %+v, want %q and %q.", steps, got.Report, c.steps, c.said)
			}
		})
	}
}

func TestStatus(t *testing.T) {
	got := Decide(state(on(sealed, 2)))
	if n := got.Nodes; !*n.Initialized || n.Active != "v-0" || !slices.Equal(n.Standby, []string{"v-1"}) || !slices.Equal(n.Sealed, []string{"v-2"}) || got.Summary.Unsealed != "2/3" {
		t.Errorf("Got %+v and %+v.", n, got.Summary)
	}
	got = Decide(state(on(silent, 0, 1, 2), func(st *State) { st.Vault.Status.Initialized = new(true) }))
	if n := got.Nodes; !*n.Initialized || n.Active != "" || len(n.Standby)+len(n.Sealed) > 0 {
		t.Errorf("With no node answering, got %+v.", n)
	}
}

func TestNoStateBreaksAnInvariant(t *testing.T) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "20000")); err != nil {
		t.Fatal(err)
	}
	states := rapid.SampledFrom([]func(*Node){standby, standby, standby, active, active, unready, sealed, blank, automatic, silent, hanging, starting, pending, absent, stopping, holding})
	events := rapid.SliceOfN(rapid.SampledFrom([]edit{revised, revised, manual, noKeys, later, blocked, oneNode, etcdBusy, etcdFull}), 0, 3)
	rapid.Check(t, func(t *rapid.T) {
		st := state(events.Draw(t, "events")...)
		for _, n := range st.Nodes {
			if rapid.Bool().Draw(t, "rolled") && st.Revision == "r2" {
				rolled(n)
			}
			states.Draw(t, "state")(n)
		}
		got := Decide(st)
		for _, step := range got.Steps {
			if broken := brokenBy(st, step, len(got.Steps)); broken != "" {
				t.Fatalf("%s %s.", step, broken)
			}
		}
		if got.Report.Reason == v1alpha1.ReasonSatisfied && (len(got.Steps) > 0 || got.Nodes.Active == "" || len(got.Nodes.Sealed) > 0) {
			t.Fatalf("It is Ready with %+v.", got)
		}
	})
}

func brokenBy(st State, step Step, steps int) string {
	// This is judged from the facts, and not with the plan's own predicates.
	mayServe := func(n *Node) bool {
		return n.Pod != nil && len(n.Pod.Status.ContainerStatuses) > 0 && (n.Agent == nil || (n.Agent.Started && (n.Agent.Seal == nil || !n.Agent.Seal.Sealed)))
	}
	// A node that has not been Ready for an hour, and has an earlier template, is not worth waiting for.
	lost := func(n *Node) bool {
		return n.Pod != nil && st.Now != now && !workload.IsReady(n.Pod) && n.Pod.Annotations[v1alpha1.RevisionAnnotation] != st.Revision
	}
	for _, n := range st.Nodes {
		seal := &contract.Seal{Sealed: true}
		if n.Agent != nil && n.Agent.Seal != nil {
			seal = n.Agent.Seal
		}
		switch other := n != step.On && slices.Index(st.Nodes, n) < int(st.Vault.Spec.Nodes); {
		case n.Agent != nil && n.Agent.HoldsKeys && step.Action != Collect:
			return "comes before the keys are stored"
		case step.Action == Initialize && (seal.Initialized || st.Keys.Some):
			return "may replace a Vault or its keys"
		case step.Action != Evict || !mayServe(step.On) || !other:
		case steps == 1 && lost(n) && lost(step.On):
		case steps > 1 || seal.Sealed || !workload.IsReady(n.Pod):
			return "takes a second node away"
		case !lost(step.On) && step.On.Active() && !n.Active() && n.Pod.Annotations[v1alpha1.RevisionAnnotation] != st.Revision:
			return "takes the active node before a standby"
		}
	}
	if st.Vault.Spec.Unseal == nil && slices.Contains([]Action{Initialize, Collect, Unseal}, step.Action) {
		return "is the user's to do"
	}
	return ""
}
