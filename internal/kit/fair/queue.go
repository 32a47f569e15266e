// Package fair owns how a controller's workers are shared between namespaces, so that one tenant's stuck, slow or
// countless objects hold up no other's.
//
// A namespace gets another worker only while it has fewer than are free. One alone thus takes half of them, and for as
// long as there are fewer busy namespaces than workers, one is soon free for the next.
package fair

import (
	"slices"
	"sync"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Share has a controller divide its workers between namespaces.
func Share(options controller.Options) controller.Options {
	options.NewQueue = func(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
		order := &turns{free: max(options.MaxConcurrentReconciles, 1), running: map[string]int{}, waiting: map[string][]reconcile.Request{}}
		plain := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[reconcile.Request]{Name: name, Queue: order})
		delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[reconcile.Request]{Name: name, Queue: plain})
		limited := workqueue.NewTypedRateLimitingQueueWithConfig(limiter, workqueue.TypedRateLimitingQueueConfig[reconcile.Request]{DelayingQueue: delaying})
		return queue{TypedRateLimitingInterface: limited, turns: order}
	}
	return options
}

type queue struct {
	workqueue.TypedRateLimitingInterface[reconcile.Request]
	turns *turns
}

// Done wakes no other worker. The caller asks for more itself, and once it has served the namespace with the fewest
// workers, no other can be due.
func (q queue) Done(request reconcile.Request) {
	q.turns.finish(request.Namespace)
	q.TypedRateLimitingInterface.Done(request)
}

// turns orders the requests of a work queue, which sees to repeats, delays and metrics.
type turns struct {
	mutex   sync.Mutex
	free    int
	running map[string]int
	waiting map[string][]reconcile.Request
	// line has the namespaces that wait, with the one that was last served at its end.
	line []string
}

func (t *turns) Touch(reconcile.Request) {}

func (t *turns) Push(request reconcile.Request) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if len(t.waiting[request.Namespace]) == 0 {
		t.line = append(t.line, request.Namespace)
	}
	t.waiting[request.Namespace] = append(t.waiting[request.Namespace], request)
}

// Len counts only the requests of the namespace that is due, as a worker sleeps while it is zero.
func (t *turns) Len() int {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if len(t.line) == 0 {
		return 0
	}
	if namespace := t.line[t.neediest()]; t.running[namespace] < t.free {
		return len(t.waiting[namespace])
	}
	return 0
}

func (t *turns) Pop() reconcile.Request {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	at := t.neediest()
	namespace := t.line[at]
	request, rest := t.waiting[namespace][0], t.waiting[namespace][1:]
	t.line = slices.Delete(t.line, at, at+1)
	if len(rest) == 0 {
		delete(t.waiting, namespace)
	} else {
		t.line, t.waiting[namespace] = append(t.line, namespace), rest
	}
	t.running[namespace]++
	t.free--
	return request
}

// neediest is the first in line of those with the fewest workers.
func (t *turns) neediest() int {
	best := 0
	for at, namespace := range t.line {
		if t.running[namespace] == 0 {
			return at
		}
		if t.running[namespace] < t.running[t.line[best]] {
			best = at
		}
	}
	return best
}

func (t *turns) finish(namespace string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.free++
	if t.running[namespace]--; t.running[namespace] == 0 {
		delete(t.running, namespace)
	}
}
