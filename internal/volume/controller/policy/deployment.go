package policy

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target/deployment"
)

// nodeRecheck is how soon a Deployment whose pods have to go elsewhere sees a new node.
const nodeRecheck = 20 * time.Second

func (r *Reconciler) observeDeployment(ctx context.Context, policy *v1alpha1.VolumePolicy) (*deployment.Workload, error) {
	if policy.Spec.Target.Deployment == "" {
		return nil, nil
	}
	pods, err := r.pods.acquire(ctx, client.ObjectKeyFromObject(policy))
	if err != nil {
		return nil, err
	}
	w, err := observe.Deployment(ctx, r.Cluster.Cache, pods, policy.Namespace, policy.Spec.Target.Deployment)
	if w == nil || err != nil {
		return nil, err
	}
	return w, r.Cluster.Complete(ctx, w, policy)
}

func (r *Reconciler) ofDeployment(ctx context.Context, d client.Object) (policies, error) {
	return r.Cluster.PoliciesOfMember(ctx, d.GetNamespace(), model.DeploymentMember(d.GetName()))
}

// mounting are the policies of the Deployments that name some claims.
func (r *Reconciler) mounting(ctx context.Context, namespace string, claims ...string) (all policies, _ error) {
	var errs []error
	for _, claim := range claims {
		users, err := r.Cluster.DeploymentsOf(ctx, namespace, claim)
		errs = append(errs, err)
		for i := range users {
			found, err := r.ofDeployment(ctx, &users[i])
			all, errs = append(all, found...), append(errs, err)
		}
	}
	return all, errors.Join(errs...)
}

func (r *Reconciler) ofDeploymentsClaim(ctx context.Context, claim client.Object) (policies, error) {
	if member := model.KeptIn(claim.(*corev1.PersistentVolumeClaim)); model.IsDeploymentMember(member) {
		return r.Cluster.PoliciesOfMember(ctx, claim.GetNamespace(), member)
	}
	return r.mounting(ctx, claim.GetNamespace(), claim.GetName())
}

// seesDeployment is seesAllOf for a Deployment.
func (r *Reconciler) seesDeployment(ctx context.Context, namespace string, change v1alpha1.VolumeChangeSpec, note func(bool, error)) {
	note(observe.Current[appsv1.Deployment](ctx, r.Cluster, namespace, change.Deployment))
	for _, claim := range change.Claims {
		note(observe.Current[corev1.PersistentVolumeClaim](ctx, r.Cluster, namespace, claim.Name))
	}
	for _, move := range change.Moves {
		note(observe.Current[corev1.PersistentVolumeClaim](ctx, r.Cluster, namespace, move.Name))
	}
}
