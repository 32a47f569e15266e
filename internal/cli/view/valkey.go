package view

import (
	"cmp"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
)

// valkeyCluster is a headline, the servers, and then the disks of the cluster's policy, if it has one.
func (s Screen) valkeyCluster(cluster *v1alpha1.ValkeyCluster, status Status) string {
	said := report.Of(cluster.Status.Conditions)
	text := s.headline(status.nameOf(cluster), "cluster", said, cluster.Status.ObservedGeneration < cluster.Generation)
	if nodes := nodesOf(cluster, status.Nodes); len(nodes) > 0 {
		text += s.servers(nodes, status.Wide)
	} else if status.NodesForbidden {
		text += s.Say(Warning, "Servers unknown:", "You may not list ValkeyNodes.")
	}
	return text + s.disksOf(cluster, said, status)
}

// disksOf shows the policy of a cluster, whose own headline has a report.
func (s Screen) disksOf(cluster metav1.Object, said report.Report, status Status) string {
	var text string
	for _, policy := range ControlledBy(cluster, status.Policies) {
		// The cluster's conditions have room for one matter, which may be another.
		if own := report.Of(policy.Status.Conditions); policy.Spec.Paused || (own.Stalled && own.Reason != said.Reason) {
			text += s.Headline("Disks", policy)
		}
		text += s.disks(policy, status)
	}
	return text
}

func nodesOf(cluster *v1alpha1.ValkeyCluster, all []v1alpha1.ValkeyNode) []*v1alpha1.ValkeyNode {
	own := ControlledBy(cluster, all)
	slices.SortFunc(own, func(a, b *v1alpha1.ValkeyNode) int {
		_, m, _ := model.SplitNumber(a.Name)
		_, n, _ := model.SplitNumber(b.Name)
		return cmp.Or(cmp.Compare(a.Spec.Shard, b.Spec.Shard), cmp.Compare(m, n))
	})
	return own
}

func (s Screen) servers(nodes []*v1alpha1.ValkeyNode, wide bool) string {
	const nameColumn = 1
	t := table{cells("SHARD", "SERVER", "ROLE", "SLOTS", "READY", "VERSION")}
	if wide {
		t[0] = append(t[0], cells("ID", "POD")...)
	}
	var messages string
	for _, node := range nodes {
		seen := node.Status
		slots, ready, tone := none, cell{"no", Bad}, Warning
		if seen.Role == v1alpha1.RolePrimary {
			slots = strconv.FormatInt(seen.Slots, 10)
		}
		if seen.Ready {
			ready, tone = cell{"yes", Good}, Strong
		}
		row := append(cells(strconv.Itoa(int(node.Spec.Shard)), node.Name, cmp.Or(string(seen.Role), none), slots), ready, cell{text: cmp.Or(seen.Version, none)})
		if wide {
			row = append(row, cells(cmp.Or(seen.ID, none), cmp.Or(seen.Pod, none))...)
		}
		t = append(t, row)
		if seen.Message != "" {
			messages += s.Say(tone, node.Name+":", seen.Message)
		}
	}
	if !wide {
		s.shorten(t, nameColumn)
	}
	return s.table(t) + messages
}
