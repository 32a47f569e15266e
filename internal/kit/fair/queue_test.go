package fair

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/util/workqueue"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// crew is a controller's workers. Each pass lasts until the test ends it.
type crew struct {
	queue workqueue.TypedRateLimitingInterface[reconcile.Request]
	stop  func()

	mutex   sync.Mutex
	running map[reconcile.Request]chan struct{}
	begun   []reconcile.Request
}

func newCrew(workers int) *crew {
	c := &crew{running: map[reconcile.Request]chan struct{}{}}
	c.queue = Share(controller.Options{MaxConcurrentReconciles: workers}).NewQueue("", workqueue.DefaultTypedItemBasedRateLimiter[reconcile.Request]())
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	c.stop = func() { c.queue.ShutDown(); cancel(); group.Wait() }
	for range workers {
		group.Go(func() {
			for request, over := c.queue.Get(); !over; request, over = c.queue.Get() {
				end := make(chan struct{})
				c.mutex.Lock()
				c.running[request], c.begun = end, append(c.begun, request)
				c.mutex.Unlock()
				select {
				case <-end:
				case <-ctx.Done():
				}
				c.queue.Done(request)
			}
		})
	}
	return c
}

func object(namespace string, n int) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Namespace: namespace, Name: fmt.Sprint(n)}}
}

func (c *crew) add(namespace string, count int) {
	for n := range count {
		c.queue.Add(object(namespace, n))
	}
	synctest.Wait()
}

func (c *crew) end(request reconcile.Request) {
	end := c.running[request]
	delete(c.running, request)
	close(end)
	synctest.Wait()
}

func (c *crew) shares() map[string]int {
	shares := map[string]int{}
	for request := range c.running {
		shares[request.Namespace]++
	}
	return shares
}

func TestStuckNamespacesLeaveWorkersForTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrew(16)
		defer c.stop()
		for _, namespace := range []string{"a", "b", "c", "d", "e"} {
			c.add(namespace, 100)
		}
		if want := map[string]int{"a": 8, "b": 4, "c": 2, "d": 1, "e": 1}; !maps.Equal(c.shares(), want) {
			t.Errorf("The workers are shared as %v, want %v.", c.shares(), want)
		}
	})
}

func TestALongQueueIsNoOtherNamespacesWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrew(1)
		defer c.stop()
		c.add("a", 100)
		c.add("b", 2)
		for range 5 {
			c.end(c.begun[len(c.begun)-1])
		}
		want := []reconcile.Request{object("a", 0), object("a", 1), object("b", 0), object("a", 2), object("b", 1), object("a", 3)}
		if !slices.Equal(c.begun, want) {
			t.Errorf("The order is %v, want %v.", c.begun, want)
		}
	})
}

func TestADelayedRequestComesWhenItIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrew(2)
		defer c.stop()
		c.queue.AddAfter(object("a", 0), time.Minute)
		for want := range 2 {
			time.Sleep(40 * time.Second)
			if synctest.Wait(); len(c.begun) != want {
				t.Errorf("%d passes have begun, want %d.", len(c.begun), want)
			}
		}
	})
}

// Done wakes nobody, so this is what shows that no worker sleeps while a request is due.
func TestNoRequestIsLostOrWaitsBesideItsWorker(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		workers := rapid.IntRange(1, 8).Draw(r, "workers")
		steps := rapid.SliceOfN(rapid.IntRange(0, 39), 20, 150).Draw(r, "steps")
		var fault error
		synctest.Test(t, func(*testing.T) { fault = play(workers, steps) })
		if fault != nil {
			r.Fatal(fault)
		}
	})
}

// play takes a step below 24 to add one of six objects of four namespaces, and any other to end a pass.
func play(workers int, steps []int) error {
	c := newCrew(workers)
	defer c.stop()
	owed := map[reconcile.Request]bool{}
	for _, step := range steps {
		c.begun = nil
		if running := slices.SortedFunc(maps.Keys(c.running), byName); step >= 24 && len(running) > 0 {
			c.end(running[step%len(running)])
		} else {
			request := object(fmt.Sprint(step%4), step/4%6)
			owed[request] = true
			c.queue.Add(request)
			synctest.Wait()
		}
		for _, request := range c.begun {
			if !owed[request] {
				return fmt.Errorf("%s has a pass that nobody asked for", request)
			}
			delete(owed, request)
		}
		for request := range owed {
			if c.running[request] == nil && c.shares()[request.Namespace] < workers-len(c.running) {
				return fmt.Errorf("%s waits, though the workers are shared as %v", request, c.shares())
			}
		}
	}
	return nil
}

func byName(a, b reconcile.Request) int { return strings.Compare(a.String(), b.String()) }
