package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	toolswatch "k8s.io/client-go/tools/watch"

	"stowage.dev/stowage/test/must"
)

// Stop is one pod's deletion.
type Stop struct {
	Pod   string
	Began time.Time
	// Downtime lasts until the pod's replacement is Ready. It is zero until then.
	Downtime time.Duration
}

// history follows every change of a namespace's pods, so that no stop can fall between two polls.
type history struct {
	mutex   sync.Mutex
	stopped sets.Set[types.UID]
	stops   []Stop
	// mostDown is the largest number of stopped pods that were waiting for a Ready replacement at once.
	mostDown int
}

func watchPods(t testing.TB, namespace string) *history {
	t.Helper()
	pods := clientset.CoreV1().Pods(namespace)
	list, err := pods.List(t.Context(), metav1.ListOptions{})
	must.Succeed(t, err)
	// It would log every try while a test has the API server stopped.
	watcher, err := toolswatch.NewRetryWatcherWithContext(logr.NewContext(t.Context(), logr.Discard()), list.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return pods.Watch(ctx, options)
		},
	})
	must.Succeed(t, err)
	h := &history{stopped: sets.New[types.UID]()}
	go func() {
		for event := range watcher.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok && !isMover(pod) {
				h.note(pod)
			}
		}
	}()
	return h
}

func (h *history) note(pod *corev1.Pod) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if pod.DeletionTimestamp != nil && !h.stopped.Has(pod.UID) {
		h.stopped.Insert(pod.UID)
		h.stops = append(h.stops, Stop{Pod: lastingName(pod), Began: time.Now()})
	}
	down := sets.New[string]()
	for i := range h.stops {
		switch stop := &h.stops[i]; {
		case stop.Downtime > 0:
		case stop.Pod == lastingName(pod) && checkReady(pod) == nil:
			stop.Downtime = time.Since(stop.Began)
		default:
			down.Insert(stop.Pod)
		}
	}
	h.mostDown = max(h.mostDown, down.Len())
}

// Stops lists the namespace's pod deletions so far, in order.
func (n *Namespace) Stops() []Stop {
	n.history.mutex.Lock()
	defer n.history.mutex.Unlock()
	return slices.Clone(n.history.stops)
}

// CheckStops requires that just these pods were stopped, in this order.
func (n *Namespace) CheckStops(want ...string) error {
	var got []string
	for _, stop := range n.Stops() {
		got = append(got, stop.Pod)
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("the pods stopped are %v, want %v", got, want)
	}
	return nil
}

// ExpectStops ends the test unless CheckStops passes.
func (n *Namespace) ExpectStops(want ...string) {
	n.T.Helper()
	must.Succeed(n.T, n.CheckStops(want...))
}

// ExpectMostDown requires that this many pods, and never more, were away at once.
func (n *Namespace) ExpectMostDown(want int) {
	n.T.Helper()
	n.history.mutex.Lock()
	defer n.history.mutex.Unlock()
	if n.history.mostDown != want {
		n.T.Fatalf("%d pods were down at once, want %d", n.history.mostDown, want)
	}
}
