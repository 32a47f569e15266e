package workload

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
)

// Kind adapts one kind of workload to the loop. Memory is what a pass leaves for the next, and losing it must be harmless.
type Kind[Object client.Object, Memory any, Step fmt.Stringer] struct {
	// Application is the value of the name label.
	Application string
	// Owned are the kinds that it makes besides those that every workload does. Of Stowage's own kinds, a workload is
	// woken by the edits of those in WatchEdits, and by any change of those in WatchAll.
	Owned, WatchEdits, WatchAll []client.Object
	// Status points to the fields that every status has.
	Status func(Object) (conditions *[]metav1.Condition, observedGeneration *int64)
	Begin  func(View, Object, *Memory) Pass[Object, Step]
}

// Pass is one look at one workload. The loop calls its methods in this order, and only Take gets anything to write with.
type Pass[Object client.Object, Step fmt.Stringer] interface {
	// Observe reads Kubernetes and asks the servers.
	Observe(context.Context) error
	// Parts say which objects to write, in order. The first error of a part ends the pass.
	Parts() []Part
	Decide() Decision[Object, Step]
	Take(context.Context, Operator, Step) error
}

// Decision is what to do and to say once the workload's objects are written.
type Decision[Object client.Object, Step fmt.Stringer] struct {
	Steps  []Step
	Report report.Report
	// Updated is a copy of the workload with its next status. The loop adds the report and the generation.
	Updated Object
	// Children have a new status too. They come first, so that whoever sees the workload Ready finds theirs.
	Children []client.Object
	// Warnings become events once the status is stored.
	Warnings []Warning
}

// Warning is an event about a workload.
type Warning struct {
	Action string
	report.Report
}

// Reconciler runs the workloads of one kind.
type Reconciler interface {
	Setup(ctrl.Manager, controller.Options) error
	Reconcile(context.Context, ctrl.Request) (ctrl.Result, error)
}

// Reconciler returns the loop for this kind.
func (k Kind[Object, Memory, Step]) Reconciler(operator Operator) Reconciler {
	return &loop[Object, Memory, Step]{Operator: operator, kind: k}
}

type loop[Object client.Object, Memory any, Step fmt.Stringer] struct {
	Operator
	kind Kind[Object, Memory, Step]
	// histories has a *history for each workload's key.
	histories sync.Map
}

// history is what earlier passes have left.
type history[Memory any] struct {
	memory Memory
	pace   Pace
	// hadSteps means that the next pass is likely to have some too, and so begins at the API server.
	hadSteps bool
}

func empty[Object client.Object]() Object {
	return reflect.New(reflect.TypeFor[Object]().Elem()).Interface().(Object)
}

// Setup watches a workload's objects. Its servers and the user's Secrets are polled.
func (l *loop[Object, Memory, Step]) Setup(manager ctrl.Manager, options controller.Options) error {
	edits := builder.WithPredicates(predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}))
	byLabels := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []ctrl.Request {
		if object.GetLabels()[NameLabel] != l.kind.Application {
			return nil
		}
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: object.GetNamespace(), Name: object.GetLabels()[v1alpha1.ClusterLabel]}}}
	})
	watches := ctrl.NewControllerManagedBy(manager).WithOptions(options).For(empty[Object](), edits)
	for _, kind := range l.kind.WatchEdits {
		watches = watches.Watches(kind, byLabels, edits)
	}
	for _, kind := range l.kind.WatchAll {
		watches = watches.Watches(kind, byLabels)
	}
	common := []client.Object{&corev1.Pod{}, &corev1.Secret{}, &corev1.ConfigMap{}, &corev1.Service{}, &appsv1.StatefulSet{}, &policyv1.PodDisruptionBudget{}}
	for _, kind := range append(common, l.kind.Owned...) {
		watches = watches.WatchesRawSource(source.Kind(l.Owned, kind, byLabels))
	}
	return watches.Complete(l)
}

// Reconcile takes a workload one step further. The caches only show whether there is anything to do. Each kind has a
// watch of its own, so a write's resource version would not keep an old spec from an object that is up to date.
func (l *loop[Object, Memory, Step]) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	key := request.NamespacedName
	stored, _ := l.histories.LoadOrStore(key, &history[Memory]{})
	past := stored.(*history[Memory])
	for live := past.hadSteps; ; live = true {
		past.hadSteps = false
		view, object := l.view(live, past.pace), empty[Object]()
		if err := view.Kinds.Get(ctx, key, object); apierrors.IsNotFound(err) || object.GetDeletionTimestamp() != nil {
			l.histories.Delete(key)
			return ctrl.Result{}, nil
		} else if err != nil {
			return ctrl.Result{}, err
		}
		view.Namespace, view.Owner, view.Labels = key.Namespace, Reference(kindOf(object), object), Labels(l.kind.Application, key.Name)
		pass := l.kind.Begin(view, object, &past.memory)
		next, confirm, err := l.decide(ctx, view, pass, live)
		if confirm {
			continue
		}
		if obstacle := ObstacleOf(err); obstacle != nil {
			next.Report, next.Updated, err = *obstacle, object.DeepCopyObject().(Object), nil
		}
		if err == nil {
			past.hadSteps = len(next.Steps) > 0
			failure := act(ctx, next.Steps, func(ctx context.Context, step Step) error { return pass.Take(ctx, l.Operator, step) })
			next.Report = *moreUrgent(failure, &next.Report)
			err = l.saveStatus(ctx, object, next)
		}
		return past.pace.result(next.Report, err, l.Now())
	}
}

// decide has each part's writes sent before the next part is asked. From the caches, it stops at the first step, or
// write that depends on the spec, and asks for the pass to be confirmed by making it again from the API server.
func (l *loop[Object, Memory, Step]) decide(ctx context.Context, view View, pass Pass[Object, Step], live bool) (next Decision[Object, Step], confirm bool, err error) {
	if err := pass.Observe(ctx); err != nil {
		return next, false, err
	}
	for _, part := range pass.Parts() {
		if confirm, err := l.writePart(ctx, view, part, live); confirm || err != nil {
			return next, confirm, err
		}
	}
	next = pass.Decide()
	return next, !live && len(next.Steps) > 0, nil
}

// saveStatus writes a status that has changed, and tells of a new stall in an event.
func (l *loop[Object, Memory, Step]) saveStatus(ctx context.Context, object Object, next Decision[Object, Step]) error {
	for _, child := range next.Children {
		// A step of this pass may have written or deleted the child. What the workload has to say of that still counts.
		if err := l.Client.Status().Update(ctx, child); client.IgnoreNotFound(err) != nil && (len(next.Steps) == 0 || !lostRace(err)) {
			return err
		}
	}
	conditions, generation := l.kind.Status(next.Updated)
	*generation = object.GetGeneration()
	next.Report.SetConditions(conditions, *generation, time.Now())
	if equality.Semantic.DeepEqual(next.Updated, object) {
		return nil
	}
	if err := l.Client.Status().Update(ctx, next.Updated); err != nil {
		return client.IgnoreNotFound(err)
	}
	if before, _ := l.kind.Status(object); next.Report.Stalled && report.Of(*before).Reason != next.Report.Reason {
		next.Warnings = append(next.Warnings, Warning{"Reconcile", next.Report})
	}
	for _, warning := range next.Warnings {
		l.Events.Eventf(next.Updated, nil, corev1.EventTypeWarning, warning.Reason, warning.Action, "%s", warning.Note())
	}
	return nil
}
