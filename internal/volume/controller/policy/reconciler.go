// Package policy owns the VolumePolicy controller. It creates changes, begins recreates and writes the status.
package policy

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/autosize"
	"stowage.dev/stowage/internal/volume/controller/change"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/target/claims"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template/recreate"
	"stowage.dev/stowage/internal/volume/usage"
	"stowage.dev/stowage/internal/webhookcheck"
)

// refusalRecheck is how soon a write that the API server refused is tried again.
const refusalRecheck = 15 * time.Second

// Reconciler brings claims towards what their policy declares.
type Reconciler struct {
	Client   client.Client
	Cluster  observe.Cluster
	Events   events.EventRecorder
	Journals recreate.Journals
	Usage    *usage.Monitor
	Webhook  *webhookcheck.Monitor
	// QuietPeriod is how long a set must have been left alone before it is recreated.
	QuietPeriod time.Duration
	// Image is Stowage's own.
	Image string

	pods      podWatches
	writes    statusWrites
	refusals  refusals
	searching searching
}

// Reconcile reads from the cache alone. What it starts is checked again against the API server before it has effect.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	policy, err := observe.Find[v1alpha1.VolumePolicy](ctx, r.Cluster.Cache, request.Namespace, request.Name)
	if err != nil {
		return ctrl.Result{}, err
	}
	if policy == nil || policy.DeletionTimestamp != nil {
		r.pods.release(request.NamespacedName)
		r.writes.forget(request.NamespacedName)
		r.refusals.forget(request.NamespacedName)
		r.searching.note(request.NamespacedName, nil)
		r.Usage.Watch(request.NamespacedName, nil)
		return ctrl.Result{}, nil
	}
	if r.writes.replaced(policy) {
		return ctrl.Result{}, nil // The cache has an event to come. Until then, each write would be a repeat or a conflict.
	}
	state, err := r.observe(ctx, policy)
	if err != nil {
		return ctrl.Result{}, err
	}
	state.Usage = r.Usage.Watch(request.NamespacedName, autosize.Mounts(state.Targets()))
	drain, err := r.Cluster.Drain.Left(ctx, r.Cluster.Cache)
	if err != nil {
		return ctrl.Result{}, err
	}
	state.Draining = drain > 0
	next, boundsErr := r.decide(ctx, state)
	if state.Draining {
		recheckWithin(&next, drain)
	}
	if r.searching.note(request.NamespacedName, state.Sets) {
		recheckWithin(&next, cacheRecheck) // A node may have changed since it was read, and woken nobody.
	}
	if state.Deployment != nil && state.Deployment.Topology.Whole {
		recheckWithin(&next, nodeRecheck)
	}
	err = r.act(ctx, policy, &next)
	if err := errors.Join(boundsErr, err, r.saveStatus(ctx, state, &next)); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: next.RecheckAfter}, nil
}

func (r *Reconciler) observe(ctx context.Context, policy *v1alpha1.VolumePolicy) (plan.State, error) {
	state := plan.State{Now: time.Now(), Policy: policy, QuietPeriod: r.QuietPeriod}
	var classErr, selectedErr, setErr, deploymentErr error
	if target := policy.Spec.Target; target.ClaimSelector == nil && target.Deployment == "" {
		r.pods.release(client.ObjectKeyFromObject(policy))
	}
	state.Deployment, deploymentErr = r.observeDeployment(ctx, policy)
	state.Classes, classErr = r.Cluster.Classes(ctx)
	state.Selection, selectedErr = r.observeSelected(ctx, policy)
	state.Sets, setErr = r.observeSets(ctx, policy)
	return state, errors.Join(classErr, selectedErr, setErr, deploymentErr)
}

func (r *Reconciler) observeSelected(ctx context.Context, policy *v1alpha1.VolumePolicy) (claims.Selection, error) {
	if policy.Spec.Target.ClaimSelector == nil {
		return claims.Selection{}, nil
	}
	pods, err := r.pods.acquire(ctx, client.ObjectKeyFromObject(policy))
	if err != nil {
		return claims.Selection{}, err
	}
	selected, claimErr := observe.Selected(ctx, r.Cluster.Cache, pods, policy)
	changes, changeErr := r.Cluster.ChangesOfSelected(ctx, policy.Namespace)
	return claims.Selection{Claims: selected, Changes: changes}, errors.Join(claimErr, changeErr)
}

func (r *Reconciler) observeSets(ctx context.Context, policy *v1alpha1.VolumePolicy) ([]statefulset.Set, error) {
	targets, err := observe.Targets(ctx, r.Cluster.Cache, policy)
	if err != nil {
		return nil, err
	}
	recreates, err := r.Journals.InNamespace(ctx, policy.Namespace)
	if err != nil {
		return nil, err
	}
	// The journal's copy stands in for a set that is being replaced, so that the status does not flicker. It does not
	// for one whose owner has since asked for other templates, which the claims may have yet to meet.
	reports := map[string]*report.Report{}
	for _, journal := range recreates {
		old := journal.Set
		if !statefulset.Targets(policy, old) {
			continue
		}
		reports[old.Name] = journal.Report()
		switch i := slices.IndexFunc(targets, func(set *appsv1.StatefulSet) bool { return set.Name == old.Name }); {
		case i < 0:
			targets = append(targets, old)
		case !journal.OutdatedBy(targets[i]):
			targets[i] = old
		}
	}
	slices.SortFunc(targets, func(a, b *appsv1.StatefulSet) int { return strings.Compare(a.Name, b.Name) })

	sets, err := r.Cluster.WithPods(ctx, targets...)
	if err != nil {
		return nil, err
	}
	for i := range sets {
		set := &sets[i]
		set.Recreate, set.CalledOff = reports[set.Name], r.Journals.CallOffs.Repeated(set.StatefulSet, time.Now())
		set.Changes, err = r.Cluster.Changes(ctx, set.Namespace, set.Name)
		if err := errors.Join(err, r.Cluster.AddClaims(ctx, set, policy), r.Cluster.AddRivals(ctx, set, policy)); err != nil {
			return nil, err
		}
		if err := r.Cluster.AddTopology(ctx, set, policy); err != nil {
			return nil, err
		}
	}
	return sets, nil
}

// +kubebuilder:rbac:groups=stowage.dev,resources=volumechanges,verbs=create;delete

// act carries out a plan, and adds to its reports what the API server refused.
func (r *Reconciler) act(ctx context.Context, policy *v1alpha1.VolumePolicy, next *plan.Plan) error {
	defer r.refusals.report(policy, next)
	if len(next.Create) > 0 {
		// The garbage collector would take the changes of a deleted policy, for as long as the cache has yet to see it go.
		live, err := observe.Find[v1alpha1.VolumePolicy](ctx, r.Cluster.Live, policy.Namespace, policy.Name)
		if live == nil || live.UID != policy.UID {
			return err
		}
	}
	// First, as a growth would revive them.
	for _, claim := range next.LapsedClaims {
		if _, err := r.patchClaim(ctx, claim, func(claim *corev1.PersistentVolumeClaim) { delete(claim.Annotations, v1alpha1.PendingEditAnnotation) }); err != nil {
			return err
		}
	}
	var errs []error
	note := func(what string, err error) {
		if observe.Refused(err) {
			next.Report = *report.Stall(v1alpha1.ReasonRequestRefused, "%s: %s. Change the rule: "+report.FindRule+".", what, report.Quote(err))
			next.RecheckAfter = refusalRecheck
		} else {
			errs = append(errs, err)
		}
	}
	for _, change := range next.Create {
		note("VolumeChange "+change.Name+" cannot be created", r.start(ctx, policy, change, next))
	}
	for _, retarget := range next.Retarget {
		note("Claim "+retarget.Claim.Name+" cannot be annotated with its next size", r.retarget(ctx, policy, retarget))
	}
	for _, edit := range next.Annotate {
		note("Claim "+edit.Claim.Name+" cannot be annotated", r.annotate(ctx, edit, next))
	}
	for _, wanted := range next.Measure {
		note("Pod "+wanted.Pod.Name+" keeps crashing, and cannot get the ephemeral container that is needed to measure its volumes", r.measure(ctx, policy, wanted))
	}
	for _, request := range next.Request {
		errs = append(errs, r.request(ctx, policy, request, next))
	}
	for _, nudge := range next.Nudge {
		// Without it the filesystem only grows a minute later.
		if err := change.Nudge(ctx, r.Client, nudge.Pod, nudge.Token); !observe.Refused(err) {
			errs = append(errs, err)
		}
	}
	for _, request := range next.Modify {
		note("Claim "+request.Claim.Name+" cannot get VolumeAttributesClass "+request.Class, r.modify(ctx, policy, request))
	}
	for _, kept := range next.Release {
		note("Claim "+kept.Name+" cannot be released", r.release(ctx, policy, kept))
	}
	note("Some pods cannot get the labels of their StatefulSet's new selector", recreate.Relabel(ctx, r.Client, next.Label))
	r.tidySets(ctx, next)
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, change := range next.Delete {
		if err := r.prune(ctx, change); err != nil {
			return err
		}
	}
	return r.beginRecreates(ctx, policy, next)
}

func (r *Reconciler) prune(ctx context.Context, cached *v1alpha1.VolumeChange) error {
	change, err := observe.Find[v1alpha1.VolumeChange](ctx, r.Cluster.Live, cached.Namespace, cached.Name)
	if change == nil || change.UID != cached.UID {
		return err
	}
	return client.IgnoreNotFound(r.Client.Delete(ctx, change, client.Preconditions{UID: &change.UID}))
}
