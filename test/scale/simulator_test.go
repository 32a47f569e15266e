//go:build bench

package scale

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

const podsByNode = "node"

// simulator plays the resizer, the kubelets' part in a growth, the StatefulSet controller and the garbage collector. Each answers at once.
type simulator struct {
	// Client reads from a cache.
	client.Client
	garbageCollector client.Client

	mutex sync.Mutex
	// deleted has when each set was seen to be going, and gap is the longest from then until its successor was seen.
	deleted map[client.ObjectKey]time.Time
	gap     time.Duration
}

func (c *cluster) startSimulator() *simulator {
	manager, err := ctrl.NewManager(c.config, ctrl.Options{
		Scheme:     c.admin.Scheme(),
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{MaxConcurrentReconciles: workers, SkipNameValidation: new(true)},
		Cache: cache.Options{
			DefaultTransform:     cache.TransformStripManagedFields(),
			DefaultLabelSelector: labels.SelectorFromSet(labels.Set{simulatedLabel: "true"}),
			ByObject:             map[client.Object]cache.ByObject{&v1alpha1.VolumePolicy{}: {Label: labels.Everything()}},
		},
	})
	must.Succeed(c, err)
	s := &simulator{
		Client: manager.GetClient(), deleted: map[client.ObjectKey]time.Time{},
		garbageCollector: c.clientAs("system:serviceaccount:kube-system:generic-garbage-collector"),
	}
	claimOfPod := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, pod client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: pod.GetNamespace(), Name: statefulset.ClaimName(volume, pod.GetName())}}}
	})
	must.Succeed(c, errors.Join(
		manager.GetFieldIndexer().IndexField(c.Context(), &corev1.Pod{}, podsByNode, func(pod client.Object) []string {
			return []string{pod.(*corev1.Pod).Spec.NodeName}
		}),
		ctrl.NewControllerManagedBy(manager).For(&corev1.PersistentVolumeClaim{}).Watches(&corev1.Pod{}, claimOfPod).
			Complete(reconcile.AsReconciler(s.Client, step[*corev1.PersistentVolumeClaim](s.grow))),
		ctrl.NewControllerManagedBy(manager).For(&appsv1.StatefulSet{}).
			Complete(reconcile.AsReconciler(s.Client, step[*appsv1.StatefulSet](s.control))),
	))
	stopped := make(chan error, 1)
	go func() { stopped <- manager.Start(c.Context()) }()
	c.Cleanup(func() { must.Succeed(c, <-stopped) })
	manager.GetCache().WaitForCacheSync(c.Context())
	return s
}

// step is a reconciler that is tried again only after an error.
type step[T client.Object] func(context.Context, T) error

func (s step[T]) Reconcile(ctx context.Context, object T) (ctrl.Result, error) {
	return ctrl.Result{}, s(ctx, object)
}

// grow enlarges the disk, and then the filesystem once the pod has been nudged. A real kubelet would otherwise wait a minute.
func (s *simulator) grow(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	status, request := &claim.Status, claim.Spec.Resources.Requests
	if status.Phase != corev1.ClaimBound || status.Capacity.Storage().Cmp(*request.Storage()) >= 0 {
		return nil
	}
	if len(status.Conditions) == 0 {
		status.AllocatedResources = request
		status.AllocatedResourceStatuses = map[corev1.ResourceName]corev1.ClaimResourceStatus{corev1.ResourceStorage: corev1.PersistentVolumeClaimNodeResizePending}
		status.Conditions = []corev1.PersistentVolumeClaimCondition{{
			Type: corev1.PersistentVolumeClaimFileSystemResizePending, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now(),
		}}
		return s.Status().Update(ctx, claim, client.FieldOwner("csi-resizer"))
	}
	pod, err := observe.Find[corev1.Pod](ctx, s, claim.Namespace, strings.TrimPrefix(claim.Name, volume+"-"))
	if pod == nil || pod.Annotations[v1alpha1.NudgeAnnotation] != nudgeFor(request.Storage().String()) {
		return err
	}
	status.Capacity, status.Conditions, status.AllocatedResourceStatuses = request, nil, nil
	return s.Status().Update(ctx, claim, client.FieldOwner("kubelet"))
}

func nudgeFor(size string) string { return volume + "=" + size }

// control orphans the pods of a set that is being deleted, and adopts those of a new one.
func (s *simulator) control(ctx context.Context, set *appsv1.StatefulSet) error {
	s.timeGap(set)
	if set.DeletionTimestamp != nil {
		if err := s.ownPods(ctx, set, nil); err != nil {
			return err
		}
		base := client.MergeFromWithOptions(set.DeepCopy(), client.MergeFromWithOptimisticLock{})
		set.Finalizers = nil
		return client.IgnoreNotFound(s.garbageCollector.Patch(ctx, set, base))
	}
	if set.Status.ObservedGeneration == set.Generation {
		return nil
	}
	if err := s.ownPods(ctx, set, kube.ControlledBy(set)); err != nil {
		return err
	}
	set.Status = appsv1.StatefulSetStatus{
		ObservedGeneration: set.Generation, Replicas: replicas, ReadyReplicas: replicas, CurrentRevision: revision, UpdateRevision: revision,
	}
	return s.Status().Update(ctx, set)
}

func (s *simulator) ownPods(ctx context.Context, set *appsv1.StatefulSet, owners []metav1.OwnerReference) error {
	for ordinal := range replicas {
		pod, err := observe.Find[corev1.Pod](ctx, s, set.Namespace, podName(set.Name, ordinal))
		if pod != nil && metav1.IsControlledBy(pod, set) != (owners != nil) {
			base := client.MergeFrom(pod.DeepCopy())
			pod.OwnerReferences = owners
			err = s.Patch(ctx, pod, base)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *simulator) timeGap(set *appsv1.StatefulSet) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	key := client.ObjectKeyFromObject(set)
	switch since, going := s.deleted[key]; {
	case set.DeletionTimestamp != nil && !going:
		s.deleted[key] = time.Now()
	case set.DeletionTimestamp == nil && going:
		s.gap = max(s.gap, time.Since(since))
		delete(s.deleted, key)
	}
}

func (s *simulator) longestGap() time.Duration {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.gap
}
