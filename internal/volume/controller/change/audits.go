package change

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/audit"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// Audits takes the audit of each kept claim one step further. It makes its pods as a change does.
type Audits struct{ Changes *Reconciler }

// Setup adds the controller to a manager.
func (a Audits) Setup(manager ctrl.Manager, options controller.Options) error {
	audited := predicate.NewPredicateFuncs(func(claim client.Object) bool { return model.AuditOf(claim.(*corev1.PersistentVolumeClaim)) != "" })
	return ctrl.NewControllerManagedBy(manager).Named("audit").
		For(&corev1.PersistentVolumeClaim{}, builder.WithPredicates(audited)).
		WithOptions(options).
		Complete(observe.RetryConflicts(a))
}

// Reconcile reads the claim and the auditor from the API server, as a verdict rests on them.
func (a Audits) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	r := a.Changes
	seen, admitted, err := a.observe(ctx, request)
	if seen.Kept == nil || err != nil {
		return ctrl.Result{}, err
	}
	next := audit.Next(seen)
	if next.Verb == step.Create {
		answer, err := r.createAdmitted(ctx, r.Client, admitted, next.Object)
		if answer == nil {
			return ctrl.Result{RequeueAfter: audit.Poll}, err
		}
		seen.Refusal = answer.Refusal
		next = audit.Next(seen)
	}
	if next.Object != nil {
		// A refusal of these is an error like any other, and is retried.
		err = client.IgnoreNotFound(step.Write(ctx, r.Client, next))
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: next.RecheckAfter}, nil
}

// observe also returns what it takes to get an auditor admitted.
func (a Audits) observe(ctx context.Context, request ctrl.Request) (seen audit.State, admitted step.State, err error) {
	cluster, namespace := a.Changes.Cluster, request.Namespace
	seen = audit.State{Now: time.Now(), Image: a.Changes.MoverImage}
	if seen.Kept, err = observe.Find[corev1.PersistentVolumeClaim](ctx, cluster.Live, namespace, request.Name); seen.Kept == nil {
		return seen, admitted, err
	}
	var auditorErr, policyErr error
	seen.Auditor, auditorErr = observe.Find[corev1.Pod](ctx, cluster.Live, namespace, model.AuditorName(request.Name))
	drain, drainErr := cluster.Drain.Left(ctx, cluster.Cache)
	seen.Draining = drain > 0
	seen.Policy, policyErr = a.policyOf(ctx, seen.Kept)
	if err := errors.Join(auditorErr, drainErr, policyErr); err != nil || !seen.MayStart() {
		return seen, admitted, err
	}

	of, pod, err := a.targetOf(ctx, seen.Kept, seen.Policy)
	if of == nil {
		seen.Policy = nil
		return seen, admitted, err
	}
	order, _ := audit.OrderOf(seen.Kept) // The decision reports it.
	var nodeErr error
	seen.Template, seen.Pod = &of.Workload.Pod.Spec, pod
	seen.Node, nodeErr = observe.Find[corev1.Node](ctx, cluster.Live, "", order.Node)
	return seen, step.State{Policy: seen.Policy, Target: of, MoveState: step.MoveState{Pod: pod}}, errors.Join(err, nodeErr)
}

// targetOf returns the target whose volume a claim keeps, and the pod that had it.
func (a Audits) targetOf(ctx context.Context, kept *corev1.PersistentVolumeClaim, policy *v1alpha1.VolumePolicy) (*target.Target, *corev1.Pod, error) {
	live, name := a.Changes.Cluster.Live, model.KeptIn(kept)
	if model.IsDeploymentMember(name) {
		w, err := a.Changes.deploymentOfMember(ctx, kept.Namespace, name)
		if w == nil {
			return nil, nil, err
		}
		return w.Target(policy), w.Pod(), err
	}
	set, err := observe.Find[appsv1.StatefulSet](ctx, live, kept.Namespace, name)
	if set == nil {
		return nil, nil, err
	}
	pod, err := observe.Find[corev1.Pod](ctx, live, kept.Namespace, model.KeptFor(kept))
	return statefulset.Set{StatefulSet: set}.Target(policy), pod, err
}

func (a Audits) policyOf(ctx context.Context, kept *corev1.PersistentVolumeClaim) (*v1alpha1.VolumePolicy, error) {
	cluster, name := a.Changes.Cluster, model.KeptIn(kept)
	var policies []v1alpha1.VolumePolicy
	set, err := observe.Find[appsv1.StatefulSet](ctx, cluster.Cache, kept.Namespace, name)
	if model.IsDeploymentMember(name) {
		policies, err = cluster.PoliciesOfMember(ctx, kept.Namespace, name)
	} else if set != nil {
		policies, err = cluster.Policies(ctx, set)
	}
	if len(policies) == 0 {
		return nil, err
	}
	return &model.InForce(policies)[0], err
}
