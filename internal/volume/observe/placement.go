package observe

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/deployment"
)

// Placement reads from the API server all that decides where a change's pod can go, with the pods that other moves will bring.
// That is every pod of the cluster, unless the question is only about one node. Next is nil if the StatefulSet is gone.
func (c Cluster) Placement(ctx context.Context, change *v1alpha1.VolumeChange, node string) (model.Placement, error) {
	var p model.Placement
	var err error
	if p.Next, err = c.nextPod(ctx, change); p.Next == nil || err != nil {
		return p, err
	}
	// Changes are read first. A pod that arrives meanwhile is then counted twice, and not missed.
	others, err := c.otherMoves(ctx, change)
	if err != nil {
		return p, err
	}
	if p.Nodes, err = placement.ReadNodes(ctx, c.Live); err != nil {
		return p, err
	}
	if err := p.ReadPods(ctx, c.Live, p.Next, node); err != nil {
		return p, err
	}
	p.Pods = slices.DeleteFunc(p.Pods, func(pod *corev1.Pod) bool {
		return pod.Namespace == change.Namespace && (pod.Name == model.MoverName(change) || pod.Name == model.SourceName(change) ||
			(change.Spec.Deployment != "" && deployment.Owns(change.Spec.Deployment, pod)))
	})
	for _, other := range others {
		if err := c.addArrival(ctx, &p, change, other); err != nil {
			return p, err
		}
	}
	return p, nil
}

func (c Cluster) nextPod(ctx context.Context, change *v1alpha1.VolumeChange) (*corev1.Pod, error) {
	if d, err := Find[appsv1.Deployment](ctx, c.Live, change.Namespace, change.Spec.Deployment); err != nil {
		return nil, err
	} else if d != nil {
		return deployment.NextPod(d), nil
	}
	set, err := Find[appsv1.StatefulSet](ctx, c.Live, change.Namespace, change.Spec.StatefulSet)
	if set == nil {
		return nil, err
	}
	return placement.ReadNext(ctx, c.Live, set, change.Spec.Pod)
}

// otherMoves has those of the change's own namespace from the API server, as its replicas are there.
func (c Cluster) otherMoves(ctx context.Context, change *v1alpha1.VolumeChange) ([]*v1alpha1.VolumeChange, error) {
	var near v1alpha1.VolumeChangeList
	far, err := c.BusyChanges(ctx, "")
	err = errors.Join(err, c.Live.List(ctx, &near, client.InNamespace(change.Namespace)))
	var moves []*v1alpha1.VolumeChange
	for i, other := range slices.Concat(near.Items, far) {
		if (i < len(near.Items) || other.Namespace != change.Namespace) && other.UID != change.UID && len(other.Spec.Moves) > 0 && !other.Status.Step.Finished() {
			moves = append(moves, &other)
		}
	}
	return moves, err
}

func (c Cluster) addArrival(ctx context.Context, p *model.Placement, change, other *v1alpha1.VolumeChange) error {
	if other.Namespace == change.Namespace && model.ChoosesPlace(other) {
		mover, err := Find[corev1.Pod](ctx, c.Live, other.Namespace, model.MoverName(other))
		if mover != nil || model.ChoosesBefore(other, change) {
			p.Choosing = other.Name
		}
		return err
	}
	volumes := map[string]*corev1.PersistentVolume{}
	for _, move := range other.Status.Moves {
		if err := addCached(ctx, c, volumes, "", move.NewVolume); err != nil {
			return err
		}
	}
	pod, err := Find[corev1.Pod](ctx, c.Cache, other.Namespace, other.Spec.Pod)
	node := model.BoundFor(other, pod, &placement.Topology{Nodes: p.Nodes, Volumes: volumes})
	if node == "" || err != nil {
		return err
	}
	next, err := c.nextPod(ctx, other)
	if next != nil {
		next.Spec.NodeName, p.Arriving = node, append(p.Arriving, next)
	}
	return err
}
