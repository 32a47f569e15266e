package workload

import (
	"context"
	"errors"
	"io"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/test/crash/fault"
)

// operator is a real reconciler, with the faults between it and the world.
type operator struct {
	reconciler reconcile.Reconciler
	// wanted is the case. The injector gets it once the flow begins, which is at a version of the mirror.
	wanted   fault.Case
	began    int
	injector *fault.Injector
	commands int
	// specs caches Stowage's own kinds, and owned a workload's other objects. behind counts the passes since they stopped.
	specs, owned *fault.Cache
	behind       int
	live         client.Reader
}

// cachedClient reads from a cache, as a manager's does.
type cachedClient struct {
	client.Client
	reader client.Reader
}

func (c cachedClient) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	return c.reader.Get(ctx, key, object, options...)
}

func (c cachedClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return c.reader.List(ctx, list, options...)
}

// readOnlyCache has no informers, which only Setup would ask for.
type readOnlyCache struct {
	client.Reader
	cache.Informers
}

func (s *site) install(c fault.Case) {
	options, err := workload.CacheOptions()
	s.must(err)
	s.wanted, s.specs, s.owned = c, s.mirror.Cache(cache.Options{}), s.mirror.Cache(options)
	// The mirror gives the same answers for far less, as the undisturbed run shows by ending as the others do.
	if s.live = s.mirror.Cache(cache.Options{}); c.Write == 0 {
		s.live = apiServer.Admin
	}
	s.inject(fault.Case{})
}

// watch begins the count of writes.
func (s *site) watch() {
	s.began, s.commands, s.log = s.mirror.Version(), 0, nil
	s.inject(s.wanted)
}

func (s *site) inject(c fault.Case) {
	s.injector = &fault.Injector{Case: c, Mirror: s.mirror, Caches: []*fault.Cache{s.specs, s.owned}, Interrupt: s.interrupt, After: s.afterWrite}
	s.startOperator()
}

func (s *site) startOperator() {
	prompt := fault.Intercept(s.world, func(_ context.Context, write fault.Write, send func(client.Object) error) error {
		if write.Subresource == "eviction" {
			s.kube.SyncBudgets() // Nothing else reads a budget's status.
			defer s.recountBudgets()
		}
		return send(write.Object)
	})
	writer := fault.Intercept(s.injector.Wrap(prompt), func(_ context.Context, write fault.Write, send func(client.Object) error) error {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		return s.noteFault(write.String(), func() error { return send(write.Object) })
	})
	s.reconciler = s.servers.reconciler(workload.Operator{
		Client: cachedClient{writer, s.specs}, Owned: readOnlyCache{Reader: s.owned}, Live: s.live,
		Events: &events.FakeRecorder{}, AgentImage: "stowage:test", Clock: func() time.Time { return s.now },
	})
}

// command is a crash point like a write. The caller holds the mutex.
func (s *site) command(what string, do func() error) error {
	s.commands++
	return s.noteFault(what, func() error { return s.injector.Do(what, do) })
}

// unanswered reports whether a command's fault leaves the operator without any reply.
func unanswered(err error) bool {
	return errors.Is(err, fault.ErrDead) || errors.Is(err, io.ErrUnexpectedEOF)
}

func (s *site) noteFault(what string, write func() error) error {
	if c := s.injector.Case; s.injector.Writes()+1 == c.Write && !s.injector.Dead() {
		s.note("*** %s: %s", c.Kind, what)
	}
	return write()
}

func (s *site) interrupt(kind fault.Kind) {
	switch kind {
	case staleSpecs:
		s.specs.StopAt(s.mirror.Version())
	case userEdits:
		s.edited = true
		s.flow.edit(s)
	case userDeletes:
		s.deleteCluster()
	}
}

func (s *site) afterWrite(write fault.Write, err error) {
	if err != nil {
		s.note("%s: %v", write, err)
	} else {
		s.note("%s", write)
	}
	if (write.Verb == fault.Delete || write.Subresource == "eviction") && (write.Deletion == nil || write.Deletion.Preconditions == nil || write.Deletion.Preconditions.UID == nil) {
		s.breaks("every delete has a UID precondition")
	}
	if _, isClaim := write.Object.(*corev1.PersistentVolumeClaim); isClaim && apierrors.IsConflict(err) && s.wanted.Write == 0 {
		s.breaks("an undisturbed operator does not conflict with its own write of a claim")
	}
	if pod, isPod := write.Object.(*corev1.Pod); isPod && write.Deletion != nil && err == nil {
		if write.Verb == fault.Delete && s.servers.ready(pod) && !s.deleted {
			s.breaks("a pod that is Ready stops only by eviction")
		}
		s.servers.checkStop(pod)
	}
	s.servers.check()
}

func (s *site) pass() {
	s.catchUp()
	if _, err := s.reconciler.Reconcile(s.t.Context(), reconcile.Request{NamespacedName: client.ObjectKey{Namespace: s.namespace, Name: clusterName}}); err != nil {
		s.note("The pass fails: %v", err)
	}
	_, conditions := s.servers.cluster()
	s.note("-- %s", report.Of(conditions).Message)
	if !s.injector.Dead() {
		return
	}
	s.injector.Restart()
	s.startOperator()
	if s.wanted.Kind == fault.RewoundCache {
		// That is before the user's edit too.
		s.specs.StopAt(s.began)
		s.owned.StopAt(s.began)
	}
}

func (s *site) lagging() bool { return s.specs.Stopped() || s.owned.Stopped() }

// catchUp holds stopped caches for some passes, and then lets one go on before the other: each has watches of its own.
func (s *site) catchUp() {
	if !s.lagging() {
		return
	}
	early, late := s.owned, s.specs
	if s.wanted.Kind == fault.StaleCache {
		early, late = late, early
	}
	if s.behind++; s.behind > 2 {
		early.Advance(math.MaxInt32)
	}
	if s.behind > 5 {
		late.Advance(10 * s.behind)
	}
}
