package workload

import (
	"context"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
)

// NameLabel tells the kinds of workload apart, as two may have the same name.
const NameLabel = "app.kubernetes.io/name"

// Labels select everything of one workload.
func Labels(application, name string) map[string]string {
	return map[string]string{NameLabel: application, v1alpha1.ClusterLabel: name}
}

// CacheOptions keeps only the objects of workloads, so that a cluster's other pods and Secrets cost nothing. It keeps
// every NetworkPolicy, as a workload's own depends on the others.
func CacheOptions() (cache.Options, error) {
	ours, err := labels.NewRequirement(v1alpha1.ClusterLabel, selection.Exists, nil)
	if err != nil {
		return cache.Options{}, err
	}
	return cache.Options{
		DefaultLabelSelector: labels.NewSelector().Add(*ours), DefaultTransform: cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{&networkingv1.NetworkPolicy{}: {Label: labels.Everything()}},
	}, nil
}

// Reference names a controller. It does not block the controller's deletion, which would take rights on its finalizers.
func Reference(kind string, owner metav1.Object) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: v1alpha1.GroupVersion.String(), Kind: kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true)}
}

// View is what a pass reads one workload's objects with. It cannot write.
type View struct {
	// Kinds has Stowage's own kinds, and Owned the objects with the cluster label. They are caches, or else both the API server.
	Kinds, Owned client.Reader
	// Cache is always the cache of those objects, and Live always the API server.
	Cache, Live client.Reader
	Namespace   string
	Owner       metav1.OwnerReference
	Labels      map[string]string
	Now         time.Time
	Pace        Pace
	AgentImage  string

	operatorNamespace string
	hostNetwork       bool
}

// Key is that of an object in the workload's namespace.
func (v View) Key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: v.Namespace, Name: name}
}

// Read reports whether an object exists. The API server is asked for one that the cache lacks.
func (v View) Read(ctx context.Context, name string, object client.Object) (bool, error) {
	err := v.Cache.Get(ctx, v.Key(name), object)
	if apierrors.IsNotFound(err) {
		err = v.Live.Get(ctx, v.Key(name), object)
	}
	return err == nil, client.IgnoreNotFound(err)
}

// List finds the objects that have the workload's labels.
func (v View) List(ctx context.Context, reader client.Reader, list client.ObjectList) error {
	return reader.List(ctx, list, client.InNamespace(v.Namespace), client.MatchingLabels(v.Labels))
}

// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=list;watch

// ListClaims finds the claims that have some labels.
func (v View) ListClaims(ctx context.Context, labels map[string]string) (claims []*corev1.PersistentVolumeClaim, err error) {
	var list corev1.PersistentVolumeClaimList
	err = v.Owned.List(ctx, &list, client.InNamespace(v.Namespace), client.MatchingLabels(labels))
	for i := range list.Items {
		claims = append(claims, &list.Items[i])
	}
	return claims, err
}

// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get

// Platform is for the workload's pods.
func (v View) Platform(ctx context.Context) ReadPlatform {
	return func() (Platform, error) {
		var namespace corev1.Namespace
		err := v.Live.Get(ctx, client.ObjectKey{Name: v.Namespace}, &namespace)
		return Platform{AgentImage: v.AgentImage, AssignsUsers: AssignsUsers(&namespace)}, err
	}
}

// Adopt makes the owner the controller of an object that is new, or that an orphaning delete has left of this workload.
func (v View) Adopt(object client.Object, exists bool) error {
	controller := metav1.GetControllerOf(object)
	ours := object.GetLabels()[NameLabel] == v.Labels[NameLabel] && object.GetLabels()[v1alpha1.ClusterLabel] == v.Labels[v1alpha1.ClusterLabel]
	switch {
	case controller != nil && controller.UID == v.Owner.UID:
		return nil
	case controller == nil && (ours || !exists):
		object.SetOwnerReferences(append(object.GetOwnerReferences(), v.Owner))
		return nil
	case ours && controller.Kind == v.Owner.Kind && controller.Name == v.Owner.Name:
		return Obstacle{report.Progressing("Waiting for what is left of an earlier %s %s to be deleted.", v.Owner.Kind, v.Owner.Name)}
	}
	return Stall(v1alpha1.ReasonNameTaken, "The %s %s belongs to something else, and is left alone. Delete it, or use another name for this %s.",
		kindOf(object), object.GetName(), v.Owner.Kind)
}

// IsPredecessor reports whether an owner is an earlier workload of the same kind.
func (v View) IsPredecessor(owner metav1.OwnerReference) bool {
	return owner.Kind == v.Owner.Kind && owner.UID != v.Owner.UID
}

// CheckClaim returns an obstacle for a claim that is to go with an earlier workload.
func (v View) CheckClaim(claim *corev1.PersistentVolumeClaim) error {
	if slices.ContainsFunc(claim.OwnerReferences, v.IsPredecessor) {
		return Obstacle{report.Progressing("Waiting for PVC %s of an earlier cluster to be deleted.", claim.Name)}
	}
	return nil
}

// kindOf does not trust TypeMeta, which clients leave empty.
func kindOf(object client.Object) string { return reflect.TypeOf(object).Elem().Name() }
