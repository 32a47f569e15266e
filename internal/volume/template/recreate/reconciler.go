package recreate

import (
	"cmp"
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template"
	"stowage.dev/stowage/internal/volume/template/pending"
)

const (
	// nextStep follows a write that may raise no event on the set or the journal.
	nextStep = 10 * time.Millisecond
	// recheck paces the waits on pods, Services, policies and admission, none of which this controller watches.
	recheck = 5 * time.Second
)

// Reconciler finishes or undoes the recreate in each journal. It never reads from the cache.
type Reconciler struct {
	Journals
	Events events.EventRecorder
}

// Setup adds the controller to a manager.
func (r *Reconciler) Setup(manager ctrl.Manager, options controller.Options) error {
	return ctrl.NewControllerManagedBy(manager).
		Named("recreate").
		For(&corev1.Secret{}).
		Watches(&appsv1.StatefulSet{}, handler.EnqueueRequestsFromMapFunc(r.ofSet)).
		WithOptions(options).
		Complete(observe.RetryConflicts(r))
}

func (r *Reconciler) ofSet(ctx context.Context, set client.Object) []ctrl.Request {
	journals, err := r.InNamespace(ctx, set.GetNamespace())
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list the journals that an event concerns")
	}
	var requests []ctrl.Request
	for _, journal := range journals {
		if journal.Set.Name == set.GetName() {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKey{Namespace: r.Namespace, Name: secretName(journal.Set.UID)}})
		}
	}
	return requests
}

// Reconcile takes one recreate one step further.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	secret, err := observe.Find[corev1.Secret](ctx, r.Cluster.Live, request.Namespace, request.Name)
	if secret == nil {
		return ctrl.Result{}, err
	}
	journal, err := Read(secret)
	if journal == nil {
		return ctrl.Result{}, err
	}
	seen, err := r.observe(ctx, journal)
	if err != nil {
		return ctrl.Result{}, err
	}
	next := decide(seen)
	if cause := seen.calledOff(next); cause != "" && r.CallOffs.note(journal.Set.UID, secret.UID, cause, seen.now) {
		r.warn(cmp.Or(seen.live, journal.Set), &report.Report{
			Reason: v1alpha1.ReasonRecreateCalledOff, Message: "The recreate that would store its new claim templates is called off, because " + cause + ".",
		})
	}
	err = r.act(ctx, secret, seen, next)
	switch {
	case observe.Refused(err):
		return ctrl.Result{RequeueAfter: recheck}, r.noteRefusal(ctx, secret, journal, report.Quote(err))
	case err != nil:
		return ctrl.Result{}, err
	case next == wait:
		return ctrl.Result{RequeueAfter: recheck}, nil
	}
	return ctrl.Result{RequeueAfter: nextStep}, nil
}

func (js Journals) observe(ctx context.Context, journal *Journal) (state, error) {
	live, old := js.Cluster.Live, journal.Set
	seen := state{now: time.Now(), journal: journal}
	var err error
	if seen.live, err = observe.Find[appsv1.StatefulSet](ctx, live, old.Namespace, old.Name); err != nil {
		return seen, err
	}
	set, err := withRelabelledPods(ctx, live, old)
	if err != nil {
		return seen, err
	}
	seen.pods, seen.claims = set.Pods, set.Claims
	policy, policyErr := observe.Find[v1alpha1.VolumePolicy](ctx, live, old.Namespace, journal.Policy.Name)
	if policy != nil && policy.UID == journal.Policy.UID {
		seen.policy = policy
	}
	service, err := observe.Find[corev1.Service](ctx, live, old.Namespace, pending.FieldsOf(old).ServiceName)
	seen.hasService = service != nil
	drain, drainErr := js.Cluster.Drain.Step(ctx, live)
	seen.draining, seen.finalIsDue = drain != observe.NotDraining, drain == observe.DrainRecreating
	if err := errors.Join(policyErr, err, drainErr); err != nil {
		return seen, err
	}
	if journal.Final && !seen.draining && seen.standing() {
		policies, err := observe.Policies(ctx, live, seen.live)
		if seen.finalIsDue = len(policies) == 0; err != nil {
			return seen, err
		}
	}
	// Listing the claims would only keep the set away for longer.
	if next := seen.forSet(); next == noteDeleted || (next == createSet && !statefulset.Reshaping(old)) {
		return seen, nil
	}
	policy = cmp.Or(seen.policy, &v1alpha1.VolumePolicy{})
	err = js.Cluster.AddLiveClaims(ctx, &set, template.EditVolumes(policy, old))
	seen.losesData = statefulset.Reshaping(old) && template.CheckStart(policy, set) != nil
	return seen, err
}

func (r *Reconciler) act(ctx context.Context, secret *corev1.Secret, seen state, next verb) error {
	journal, old := seen.journal, seen.journal.Set
	switch next {
	case markSet:
		return patch(ctx, r.Client, seen.live, func(set *appsv1.StatefulSet) { mark(set, old) })
	case protectClaims:
		return r.protectClaims(ctx, seen)
	case unpinClaims:
		return r.patchClaims(ctx, seen.claimsWhere(pinned), seen.unpin)
	case deleteSet:
		if err := r.advance(ctx, secret, journal, stepDeleting); err != nil {
			return err
		}
		if err := orphan(ctx, r.Client, seen.live); err != nil {
			return err
		}
		return r.advance(ctx, secret, journal, stepDeleted)
	case noteDeleted:
		if seen.live != nil {
			old.Spec.Replicas = seen.live.Spec.Replicas
		}
		journal.Step = stepDeleted
		return r.save(ctx, secret, journal)
	case relabelPods:
		return Relabel(ctx, r.Client, seen.relabellings())
	case createSet:
		set, err := successor(old)
		if err != nil {
			return err
		}
		return r.createSuccessor(ctx, secret, journal, set, "Recreated, with its pods running, to store its last edit.")
	case restoreSet:
		return r.createSuccessor(ctx, secret, journal, copyOf(old), "Recreated as it was, since its pods would not find their data on the new claim templates.")
	case unmarkSet:
		if journal.Version == retainingVersion {
			if err := r.restoreRetention(ctx, seen.live, old); err != nil {
				return err
			}
		}
		return unmark(ctx, r.Client, seen.live, old)
	case noteStanding:
		return r.advance(ctx, secret, journal, stepPreparing)
	case noteStuck:
		journal.Stuck = true
		return r.save(ctx, secret, journal)
	case doubt:
		return r.advance(ctx, secret, journal, stepInDoubt)
	case abandon:
		return r.advance(ctx, secret, journal, stepAbandoned)
	case forget:
		return r.forget(ctx, secret)
	}
	return nil
}

func (r *Reconciler) createSuccessor(ctx context.Context, secret *corev1.Secret, journal *Journal, set *appsv1.StatefulSet, note string) error {
	err := create(ctx, r.Client, set)
	switch {
	case apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return r.forget(ctx, secret) // Its namespace is gone, or going.
	case err == nil:
		r.Events.Eventf(set, nil, corev1.EventTypeNormal, "Recreated", "Recreate", "%s", note)
		// A set exists again, so the next one to go missing was deleted by a user and must stay away.
		return r.advance(ctx, secret, journal, stepPreparing)
	}
	return client.IgnoreAlreadyExists(err)
}

func (r *Reconciler) advance(ctx context.Context, secret *corev1.Secret, journal *Journal, to step) error {
	if journal.Step == to {
		return nil
	}
	journal.Step, journal.Refusal = to, ""
	return r.save(ctx, secret, journal)
}

func (r *Reconciler) noteRefusal(ctx context.Context, secret *corev1.Secret, journal *Journal, refusal string) error {
	if journal.Refusal == refusal {
		return nil
	}
	journal.Refusal = refusal
	return r.save(ctx, secret, journal)
}

func (r *Reconciler) save(ctx context.Context, secret *corev1.Secret, journal *Journal) error {
	if err := journal.writeTo(secret); err != nil {
		return err
	}
	// There may be no policy whose status could say it.
	if report := journal.Report(); report.Stalled {
		r.warn(journal.Set, report)
	}
	return r.Client.Update(ctx, secret)
}

func (r *Reconciler) warn(set *appsv1.StatefulSet, report *report.Report) {
	r.Events.Eventf(set, nil, corev1.EventTypeWarning, report.Reason, "Recreate", "%s", report.Note())
}

func (r *Reconciler) forget(ctx context.Context, secret *corev1.Secret) error {
	return client.IgnoreNotFound(r.Client.Delete(ctx, secret, client.Preconditions{UID: &secret.UID}))
}
