package workload

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"stowage.dev/stowage/api/v1alpha1"
)

// Operator is what every workload's controller works with.
type Operator struct {
	// Client caches Stowage's own kinds, and Owned the objects that have the cluster label.
	Client     client.Client
	Owned      cache.Cache
	Live       client.Reader
	Events     events.EventRecorder
	AgentImage string
	// Namespace is the operator's own.
	Namespace string
	// HostNetwork means that its pod is on the node's network.
	HostNetwork bool
	// Clock is nil for the real time.
	Clock func() time.Time
}

// Now is the time by which a controller paces its steps.
func (o Operator) Now() time.Time {
	if o.Clock == nil {
		return time.Now()
	}
	return o.Clock()
}

// Edited lets through what a user or a controller has changed, and not a status.
func Edited() builder.Predicates {
	return builder.WithPredicates(predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}))
}

// ByLabels wakes the workload whose labels an object has.
func ByLabels(application string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []ctrl.Request {
		if object.GetLabels()[NameLabel] != application {
			return nil
		}
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: object.GetNamespace(), Name: object.GetLabels()[v1alpha1.ClusterLabel]}}}
	})
}

// WatchOwned has a controller woken by objects of these kinds that have the cluster label.
func (o Operator) WatchOwned(controller *builder.Builder, wake handler.EventHandler, kinds ...client.Object) *builder.Builder {
	for _, kind := range kinds {
		controller = controller.WatchesRawSource(source.Kind(o.Owned, kind, wake))
	}
	return controller
}

// Keeper writes the objects of one workload.
func (o Operator) Keeper(kind string, owner metav1.Object, labels map[string]string) Keeper {
	return Keeper{Writer: o.Client, Cache: o.Owned, Live: o.Live, Namespace: owner.GetNamespace(), Owner: Reference(kind, owner), Labels: labels}
}

// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get

// SiteOf is for the pods of a namespace.
func (o Operator) SiteOf(ctx context.Context, name string) ReadPlatform {
	return func() (Platform, error) {
		var namespace corev1.Namespace
		err := o.Live.Get(ctx, client.ObjectKey{Name: name}, &namespace)
		return Platform{AgentImage: o.AgentImage, AssignsUsers: AssignsUsers(&namespace)}, err
	}
}
