package view

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
)

// cacheStatus has a cluster with one server down and one disk, beside a server of an earlier cluster of its name.
func cacheStatus() Status {
	owned := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: "shop", Name: name, OwnerReferences: []metav1.OwnerReference{{UID: "cluster", Controller: new(true)}}}
	}
	node := func(name string, shard int32, seen v1alpha1.ValkeyNodeStatus) v1alpha1.ValkeyNode {
		return v1alpha1.ValkeyNode{ObjectMeta: owned(name), Spec: v1alpha1.ValkeyNodeSpec{Shard: shard}, Status: seen}
	}
	cluster := v1alpha1.ValkeyCluster{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "cache", UID: "cluster"}}
	report.Stall("ServerDown", "Server cache-10-0 is down.").SetConditions(&cluster.Status.Conditions, 0, now)
	policy := v1alpha1.VolumePolicy{ObjectMeta: owned("cache")}
	report.Report{Reason: v1alpha1.ReasonSatisfied}.SetConditions(&policy.Status.Conditions, 0, now)
	policy.Status.Claims = []v1alpha1.ClaimStatus{{Name: "data-cache-2-2-0", Declared: *quantity("1Gi"), Capacity: quantity("1Gi"), State: v1alpha1.ClaimSatisfied}}
	return Status{Now: now, Clusters: []v1alpha1.ValkeyCluster{cluster}, Policies: []v1alpha1.VolumePolicy{policy}, Nodes: []v1alpha1.ValkeyNode{
		node("cache-10-0", 10, v1alpha1.ValkeyNodeStatus{Message: "Its pod is Pending."}),
		node("cache-2-10", 2, v1alpha1.ValkeyNodeStatus{Role: v1alpha1.RoleReplica, Ready: true, Version: "9.0.1"}),
		node("cache-2-2", 2, v1alpha1.ValkeyNodeStatus{Role: v1alpha1.RolePrimary, Slots: 8192, Ready: true, Version: "9.0.1", ID: "abc", Pod: "cache-2-2-0"}),
		{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "cache-0-0"}},
	}}
}

func TestStatusOfAValkeyCluster(t *testing.T) {
	status := cacheStatus()
	status.Policies = append(status.Policies, v1alpha1.VolumePolicy{ObjectMeta: metav1.ObjectMeta{Name: "db"}})
	expectText(t, terminal.Status(status), `
cache: Stalled (ServerDown). Server cache-10-0 is down.
SHARD  SERVER      ROLE     SLOTS  READY  VERSION
2      cache-2-2   Primary  8192   yes    9.0.1
2      cache-2-10  Replica  -      yes    9.0.1
10     cache-10-0  -        -      no     -
cache-10-0: Its pod is Pending.
CLAIM             USED  DECLARED  CAPACITY  FULL IN  STATE
data-cache-2-2-0  -     1Gi       1Gi       -        Satisfied

db: New. The operator has not seen this policy yet.
`)
}

func TestWhatElseAValkeyClusterShows(t *testing.T) {
	stall := func(reason string) func(*Status) {
		return func(s *Status) { report.Stall(reason, "Help.").SetConditions(&s.Policies[0].Status.Conditions, 0, now) }
	}
	for name, c := range map[string]struct {
		edit       func(*Status)
		has, lacks string
	}{
		"wide":                 {func(s *Status) { s.Wide = true }, "9.0.1 abc cache-2-2-0", "Disks:"},
		"all namespaces":       {func(s *Status) { s.Namespaces = true }, "shop/cache: Stalled", "Disks:"},
		"no disks":             {func(s *Status) { s.Policies = nil }, "SHARD", "CLAIM"},
		"a new cluster":        {func(s *Status) { s.Clusters[0].Status.Conditions, s.Nodes = nil, nil }, "cache: New. The operator has not seen this cluster", "SHARD"},
		"an edit":              {func(s *Status) { s.Clusters[0].Generation++ }, "cache: Out of date.", "ServerDown"},
		"no right to servers":  {func(s *Status) { s.Nodes, s.NodesForbidden = nil, true }, "You may not list ValkeyNodes.", "SHARD"},
		"paused disks":         {func(s *Status) { s.Policies[0].Spec.Paused = true }, "Disks: Paused. No change starts until `kubectl stowage resume cache`.", "cache: Paused"},
		"a second stall":       {stall("QuotaExceeded"), "Disks: Stalled (QuotaExceeded). Help.", "cache: Stalled (Quota"},
		"the same stall":       {stall("ServerDown"), "CLAIM", "Disks:"},
		"a policy of its name": {func(s *Status) { s.Policies[0].OwnerReferences = nil }, "cache: Ready. CLAIM", "Pending. CLAIM"},
	} {
		t.Run(name, func(t *testing.T) {
			status := cacheStatus()
			c.edit(&status)
			text := pipe.Status(status)
			if got := strings.Join(strings.Fields(text), " "); !strings.Contains(got, c.has) || strings.Contains(got, c.lacks) {
				t.Errorf("got\n%swant %q and not %q", text, c.has, c.lacks)
			}
		})
	}
}
