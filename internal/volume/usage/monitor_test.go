package usage

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"stowage.dev/stowage/internal/volume/autosize"
	"stowage.dev/stowage/test/must"
)

var (
	db    = types.NamespacedName{Namespace: "shop", Name: "db"}
	cache = types.NamespacedName{Namespace: "shop", Name: "cache"}
)

func inShop(claim string) types.NamespacedName {
	return types.NamespacedName{Namespace: "shop", Name: claim}
}

func on(node, claim string) autosize.Mount { return autosize.Mount{Claim: claim, Node: node} }

// watching is a running monitor, and the queue that it fills.
type watching struct {
	*Monitor
	queue workqueue.TypedRateLimitingInterface[reconcile.Request]
}

func start(t *testing.T, monitor *Monitor) watching {
	t.Helper()
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	must.Succeed(t, monitor.Updates().Start(t.Context(), queue))
	stopped := make(chan error)
	go func() { stopped <- monitor.Start(t.Context()) }()
	t.Cleanup(func() {
		queue.ShutDown()
		must.Succeed(t, <-stopped)
	})
	return watching{monitor, queue}
}

// next waits for a policy to be enqueued.
func (w watching) next() types.NamespacedName {
	request, _ := w.queue.Get()
	w.queue.Done(request)
	return request.NamespacedName
}

// expectUpdates lets some time pass on the test's own clock, and compares the policies enqueued by then.
func (w watching) expectUpdates(t *testing.T, after time.Duration, want ...string) {
	t.Helper()
	time.Sleep(after)
	synctest.Wait()
	var got []string
	for w.queue.Len() > 0 {
		got = append(got, w.next().Name)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Fatalf("enqueued %v, want %v", got, want)
	}
}

// nodes is a source whose answers a test sets.
type nodes struct {
	sync.Mutex
	answers  map[string]measurements
	failures map[string]error
	asked    map[string]int
}

func withNodes(t *testing.T, name string, test func(*testing.T, watching, *nodes)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			source := &nodes{answers: map[string]measurements{}, failures: map[string]error{}, asked: map[string]int{}}
			test(t, start(t, newMonitor(source, DefaultInterval)), source)
		})
	})
}

func (n *nodes) endpoint(at place) place           { return at }
func (n *nodes) explain(_ place, err error) string { return err.Error() }

func (n *nodes) read(_ context.Context, at place, _ []string) (measurements, error) {
	n.Lock()
	defer n.Unlock()
	n.asked[at.node]++
	return n.answers[at.node], n.failures[at.node]
}

func (n *nodes) measure(node string, claim types.NamespacedName, used int64) {
	n.Lock()
	defer n.Unlock()
	n.answers[node] = measurements{claim: measured(time.Now(), used)}
}

func (n *nodes) fail(node string, err error) {
	n.Lock()
	defer n.Unlock()
	n.failures[node] = err
}

func (n *nodes) requests(node string) int {
	n.Lock()
	defer n.Unlock()
	return n.asked[node]
}

func expectUsed(t *testing.T, readings autosize.Readings, want ...int64) {
	t.Helper()
	var got []int64
	for _, sample := range readings.Samples {
		got = append(got, sample.Used)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the samples have used %v, want %v", got, want)
	}
}

func TestPolling(t *testing.T) {
	mounts := []autosize.Mount{on("a", "data")}
	withNodes(t, "a node is asked at once, then each interval, and only while it is watched", func(t *testing.T, m watching, n *nodes) {
		m.Watch(db, mounts)
		m.Watch(cache, []autosize.Mount{on("a", "other")})
		m.expectUpdates(t, 0)
		first := n.requests("a")
		m.expectUpdates(t, 6*DefaultInterval)
		later := n.requests("a")
		m.Watch(db, nil)
		m.Watch(cache, nil)
		m.expectUpdates(t, time.Hour)
		if last := n.requests("a"); first != 1 || later != 7 || last != 7 {
			t.Errorf("%d, %d and %d requests, want 1, 7 and 7", first, later, last)
		}
	})
	withNodes(t, "only a new sample enqueues, and only the policies that watch it", func(t *testing.T, m watching, n *nodes) {
		n.measure("a", inShop("data"), 1)
		m.Watch(cache, []autosize.Mount{on("a", "other")})
		m.Watch(db, mounts)
		m.expectUpdates(t, DefaultInterval, "db")
		m.expectUpdates(t, time.Minute)
		n.measure("a", inShop("data"), 2)
		m.expectUpdates(t, DefaultInterval, "db")
		m.Watch(db, mounts)["data"].Samples[0].Used = 99
		expectUsed(t, m.Watch(db, mounts)["data"], 1, 2)
	})
	withNodes(t, "a namesake in another namespace, or on a node that was left, is ignored", func(t *testing.T, m watching, n *nodes) {
		n.measure("a", types.NamespacedName{Namespace: "bank", Name: "data"}, 1)
		n.measure("b", inShop("data"), 2)
		m.Watch(db, []autosize.Mount{on("a", "data"), on("b", "other")})
		m.expectUpdates(t, time.Minute)
		expectUsed(t, m.Watch(db, mounts)["data"])
	})
	withNodes(t, "an answer that lacks a claim is told from none", func(t *testing.T, m watching, _ *nodes) {
		before := m.Watch(db, mounts)["data"]
		m.expectUpdates(t, time.Minute)
		if after := m.Watch(db, mounts)["data"]; !before.Answered.IsZero() || time.Since(after.Answered) > DefaultInterval {
			t.Errorf("got %+v, and then %+v", before, after)
		}
	})
	withNodes(t, "one policy's leaving does not end another's watch", func(t *testing.T, m watching, n *nodes) {
		m.Watch(db, mounts)
		m.Watch(cache, mounts)
		m.Watch(db, nil)
		m.expectUpdates(t, 2*retention)
		n.measure("a", inShop("data"), 1)
		m.expectUpdates(t, DefaultInterval, "cache")
	})
}

func TestHistoryOutlivesAPodButNotForEver(t *testing.T) {
	withNodes(t, "", func(t *testing.T, m watching, n *nodes) {
		began := time.Now()
		n.measure("a", inShop("data"), 1)
		m.Watch(db, []autosize.Mount{on("a", "data")})
		m.expectUpdates(t, time.Minute, "db")
		if since := m.Watch(db, []autosize.Mount{on("a", "data")})["data"].Since; !since.Equal(began) {
			t.Errorf("on its first node since %s, want %s", since, began)
		}

		m.Watch(db, nil)
		if sample, found := m.Latest(inShop("data")); found {
			t.Errorf("an unwatched claim has the latest sample %+v", sample)
		}
		m.expectUpdates(t, retention-time.Minute)
		moved, mounts := time.Now(), []autosize.Mount{on("b", "data")}
		n.measure("b", inShop("data"), 2)
		m.Watch(db, mounts)
		m.expectUpdates(t, time.Minute, "db")
		readings := m.Watch(db, mounts)["data"]
		expectUsed(t, readings, 1, 2)
		if latest, _ := m.Latest(inShop("data")); latest.Used != 2 || !readings.Since.Equal(moved) {
			t.Errorf("the latest is %+v since %s, want the second since %s", latest, readings.Since, moved)
		}

		m.Watch(db, nil)
		n.measure("b", inShop("other"), 3)
		m.expectUpdates(t, retention+2*time.Minute)
		expectUsed(t, m.Watch(db, mounts)["data"])
	})
}

func TestProblems(t *testing.T) {
	expect := func(t *testing.T, readings autosize.Readings, problem string, since time.Time) {
		t.Helper()
		if readings.Problem != problem || !readings.ProblemSince.Equal(since) {
			t.Fatalf("problem %q since %s, want %q since %s", readings.Problem, readings.ProblemSince, problem, since)
		}
	}
	withNodes(t, "one enqueues when it appears, changes and clears", func(t *testing.T, m watching, n *nodes) {
		began, mounts := time.Now(), []autosize.Mount{on("a", "data")}
		n.fail("a", errors.New("slow"))
		m.Watch(db, mounts)
		m.Watch(cache, []autosize.Mount{on("b", "other")})
		m.expectUpdates(t, 0, "db")
		m.expectUpdates(t, time.Minute)
		expect(t, m.Watch(db, mounts)["data"], "slow", began)
		n.fail("a", errors.New("gone"))
		m.expectUpdates(t, DefaultInterval, "db")
		expect(t, m.Watch(db, mounts)["data"], "gone", began)
		n.fail("a", nil)
		m.expectUpdates(t, DefaultInterval, "db")
		expect(t, m.Watch(db, mounts)["data"], "", time.Time{})
	})
	withNodes(t, "a shared claim has none while one of its nodes answers", func(t *testing.T, m watching, n *nodes) {
		began, mounts := time.Now(), []autosize.Mount{on("a", "data"), on("b", "data")}
		n.fail("a", errors.New("gone"))
		n.measure("b", inShop("data"), 1)
		m.Watch(db, mounts)
		m.expectUpdates(t, time.Minute, "db")
		expectUsed(t, m.Watch(db, mounts)["data"], 1)
		expect(t, m.Watch(db, mounts)["data"], "", time.Time{})
		n.fail("b", errors.New("slow"))
		m.expectUpdates(t, DefaultInterval, "db")
		if readings := m.Watch(db, mounts)["data"]; readings.Problem != "gone" || readings.ProblemSince.Before(began.Add(time.Minute)) {
			t.Errorf("got %+v, want the first node's problem, since the second failed", readings)
		}
		expect(t, m.Watch(db, mounts[:1])["data"], "gone", began)
	})
}
