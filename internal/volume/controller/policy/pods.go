package policy

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"stowage.dev/stowage/internal/volume/observe"
)

// podWatches caches all the pods of a namespace for as long as it has a policy for a Deployment or with a claimSelector. The manager's own
// cache has only those of StatefulSets, so that a cluster's other pods cost nothing.
type podWatches struct {
	manager ctrl.Manager
	handler handler.EventHandler

	mutex sync.Mutex
	// lifetime and queue are the controller's.
	lifetime    context.Context
	queue       workqueue.TypedRateLimitingInterface[ctrl.Request]
	byNamespace map[string]*podWatch
}

type podWatch struct {
	cache.Cache
	policies sets.Set[string]
	stop     context.CancelFunc
}

// Start makes this a source of the controller's.
func (w *podWatches) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.lifetime, w.queue, w.byNamespace = ctx, queue, map[string]*podWatch{}
	return nil
}

func (w *podWatches) String() string { return "pods that are no StatefulSet's" }

// acquire returns a reader of the pods in a policy's namespace.
func (w *podWatches) acquire(ctx context.Context, policy client.ObjectKey) (client.Reader, error) {
	watch, err := w.ensure(ctx, policy)
	if err == nil && !watch.WaitForCacheSync(ctx) {
		err = errors.New("the namespace's pods have not been listed yet")
	}
	return watch, err
}

func (w *podWatches) ensure(ctx context.Context, policy client.ObjectKey) (*podWatch, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if watch := w.byNamespace[policy.Namespace]; watch != nil {
		watch.policies.Insert(policy.Name)
		return watch, nil
	}
	options := observe.PodCacheOptions(policy.Namespace)
	options.HTTPClient, options.Scheme, options.Mapper = w.manager.GetHTTPClient(), w.manager.GetScheme(), w.manager.GetRESTMapper()
	pods, err := cache.New(w.manager.GetConfig(), options)
	if err != nil {
		return nil, err
	}
	informer, err := pods.GetInformer(ctx, &corev1.Pod{})
	if err != nil {
		return nil, err
	}
	lifetime, stop := context.WithCancel(w.lifetime)
	if err := (&source.Informer{Informer: informer, Handler: w.handler}).Start(lifetime, w.queue); err != nil {
		stop()
		return nil, err
	}
	go func() {
		if err := pods.Start(lifetime); err != nil {
			ctrl.LoggerFrom(lifetime).Error(err, "Cannot watch pods", "namespace", policy.Namespace)
		}
	}()
	w.byNamespace[policy.Namespace] = &podWatch{Cache: pods, policies: sets.New(policy.Name), stop: stop}
	return w.byNamespace[policy.Namespace], nil
}

func (w *podWatches) release(policy client.ObjectKey) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if watch := w.byNamespace[policy.Namespace]; watch != nil && watch.policies.Delete(policy.Name).Len() == 0 {
		watch.stop()
		delete(w.byNamespace, policy.Namespace)
	}
}
