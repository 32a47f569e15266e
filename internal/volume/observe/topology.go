package observe

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// +kubebuilder:rbac:groups="",resources=nodes;persistentvolumes,verbs=get;list;watch

// AddTopology gives a set that has its pods and claims their volumes and nodes, from the cache. It has the cluster's other
// nodes only if some pod may have to go to one.
func (c Cluster) AddTopology(ctx context.Context, set *statefulset.Set, policy *v1alpha1.VolumePolicy) error {
	set.Topology = newTopology()
	return c.fillTopology(ctx, set.Topology, set.Namespace, &set.Spec.Template.Spec, set.AllClaims(), slices.Collect(maps.Values(set.Pods)),
		func(classes model.Classes) bool { return need.ReadsAllNodes(policy, classes, set.Target(policy)) })
}

func newTopology() *placement.Topology {
	return &placement.Topology{Nodes: map[string]*corev1.Node{}, Volumes: map[string]*corev1.PersistentVolume{}, Claims: map[string]*corev1.PersistentVolumeClaim{}}
}

func (c Cluster) fillTopology(ctx context.Context, t *placement.Topology, namespace string, template *corev1.PodSpec,
	claims []*corev1.PersistentVolumeClaim, pods []*corev1.Pod, readsAllNodes func(model.Classes) bool,
) error {
	var errs []error
	for _, name := range eviction.ClaimNames(&corev1.Pod{Spec: *template}) {
		errs = append(errs, addCached(ctx, c, t.Claims, namespace, name))
	}
	for _, claim := range slices.AppendSeq(claims, maps.Values(t.Claims)) {
		errs = append(errs, addCached(ctx, c, t.Volumes, "", claim.Spec.VolumeName))
	}
	for _, pod := range pods {
		errs = append(errs, addCached(ctx, c, t.Nodes, "", pod.Spec.NodeName))
	}
	classes, err := c.Classes(ctx)
	if err := errors.Join(append(errs, err)...); err != nil || !readsAllNodes(classes) {
		return err
	}
	var nodes corev1.NodeList
	err = c.Cache.List(ctx, &nodes, client.UnsafeDisableDeepCopy)
	t.Nodes, t.Whole = pick.ByName(nodes.Items), true
	return err
}

// PodsOn returns the StatefulSets' pods that a node has. They are the cache's own, and must not be changed.
func (c Cluster) PodsOn(ctx context.Context, node string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := c.Cache.List(ctx, &pods, client.MatchingFields{podsByNode: node}, client.UnsafeDisableDeepCopy)
	return pods.Items, err
}

// addCached adds the cache's own object, if there is one.
func addCached[T any, P interface {
	*T
	client.Object
}](ctx context.Context, c Cluster, to map[string]P, namespace, name string) error {
	if name == "" || to[name] != nil {
		return nil
	}
	object := P(new(T))
	err := c.Cache.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object, client.UnsafeDisableDeepCopy)
	if err == nil {
		to[name] = object
	}
	return client.IgnoreNotFound(err)
}
