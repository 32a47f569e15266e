package cli

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/preview"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// placement is the cluster's nodes and volumes, by name. It is empty if the user may not list them.
type placement struct {
	volumes   map[string]*corev1.PersistentVolume
	nodes     map[string]*corev1.Node
	forbidden bool
}

// preview reads the cluster's nodes and volumes only for a plan that stops a pod, and only once.
func (s *inventory) preview(ctx context.Context, world plan.State) (previewed preview.Preview, caveats []string, err error) {
	previewed = preview.Of(preview.Input{
		State: world, Quotas: s.quotas.Items, Budgets: s.budgets.Items, Neighbours: s.neighbours(world.Sets),
		Comeback: func() eviction.State {
			if s.shared.placement == nil {
				s.shared.placement, err = s.readPlacement(ctx)
			}
			if s.shared.placement.forbidden {
				caveats = []string{"You may not list nodes and PersistentVolumes, so this does not check that the pods can be scheduled again."}
			}
			return eviction.State{Claims: s.index().claims, Volumes: s.shared.placement.volumes, Nodes: s.shared.placement.nodes}
		},
	})
	return previewed, caveats, err
}

func (c cluster) readPlacement(ctx context.Context) (*placement, error) {
	var (
		volumes corev1.PersistentVolumeList
		nodes   corev1.NodeList
	)
	err := c.List(ctx, &volumes)
	if err == nil {
		err = c.List(ctx, &nodes)
	}
	read := &placement{volumes: byName(volumes.Items), nodes: byName(nodes.Items), forbidden: apierrors.IsForbidden(err)}
	if read.forbidden {
		return read, nil
	}
	return read, err
}

// neighbours are the sets' pods, and any other that uses one of their claims.
func (s *inventory) neighbours(sets []statefulset.Set) []corev1.Pod {
	found := map[string]*corev1.Pod{}
	for _, set := range sets {
		for _, pod := range set.Pods {
			found[pod.Name] = pod
		}
		claims := slices.Collect(maps.Values(set.Claims))
		for _, claim := range append(claims, set.Kept...) {
			for _, pod := range s.index().users[claim.Name] {
				found[pod.Name] = pod
			}
		}
	}
	var pods []corev1.Pod
	for _, name := range slices.Sorted(maps.Keys(found)) {
		pods = append(pods, *found[name])
	}
	return pods
}
