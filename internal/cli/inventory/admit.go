package inventory

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/crd"
	"stowage.dev/stowage/internal/cli/failure"
	"stowage.dev/stowage/internal/cli/manifest"
	"stowage.dev/stowage/internal/kit/pick"
)

// sentPolicy is a file's policy as the API server would store it.
type sentPolicy struct {
	v1alpha1.VolumePolicy
	position int
}

// admission puts the objects of Stowage's kinds through their schemas.
type admission struct {
	definitions map[string]crd.Definition
	// warnings say what a plan leaves open about them.
	warnings []string
}

// admit returns the policies that a namespace's documents hold, or that their workloads declare.
func (a *admission) admit(ctx context.Context, s *Inventory, documents []manifest.Document) ([]sentPolicy, error) {
	var policies []sentPolicy
	livePolicies := pick.ByName(s.Policies)
	stored := map[string]map[string]*unstructured.Unstructured{}
	for _, d := range documents {
		kind := d.GetKind()
		if stored[kind] == nil {
			var err error
			if stored[kind], err = a.prepare(ctx, s.Cluster, kind); err != nil {
				return nil, err
			}
		}
		live := stored[kind][d.GetName()]
		err := a.definitions[kind].Admit(ctx, d.Unstructured, live)
		if err == nil && live != nil {
			err = manifest.CheckVersion(d, live)
		}
		var policy *v1alpha1.VolumePolicy
		switch {
		case err != nil:
		case kind == cluster.PolicyKind:
			policy = &v1alpha1.VolumePolicy{}
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(d.Object, policy)
			policy.Spec.Paused = policy.Spec.Paused || manifest.StaysPaused(d, livePolicies[d.GetName()])
		case cluster.ShortNames[kind] != "":
			policy, err = a.declare(d, livePolicies)
		}
		if err != nil {
			return nil, failure.New("%s would be refused: %v.", d, err)
		}
		if policy != nil {
			policies = append(policies, sentPolicy{VolumePolicy: *policy, position: d.Position})
		}
	}
	return policies, nil
}

// prepare loads a kind's definition, and returns its objects as they are stored, by name. Some rules compare an edit with those.
func (a *admission) prepare(ctx context.Context, c cluster.Cluster, kind string) (_ map[string]*unstructured.Unstructured, err error) {
	if _, loaded := a.definitions[kind]; !loaded {
		if a.definitions[kind], err = crd.Load(kind); err != nil {
			return nil, err
		}
	}
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind + "List"))
	switch err := c.ListInNamespace(ctx, &list); {
	case apierrors.IsNotFound(err):
		a.warnings = append(a.warnings, fmt.Sprintf("This cluster has no kind %s yet. Install Stowage's chart before you apply one.", kind))
	case apierrors.IsForbidden(err):
		a.warnings = append(a.warnings, fmt.Sprintf("You may not list the kind %s, so each is checked as though it were new.", kind))
	case err != nil:
		return nil, err
	}
	return pick.ByName(list.Items), nil
}
