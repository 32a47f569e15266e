package inventory

import (
	"cmp"
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/failure"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/inherit"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// Request is what plan and resize are asked to declare. Empty parts stay as they are.
type Request struct {
	Volume string
	Size   *resource.Quantity
	Class  string
	Allow  v1alpha1.Allow
}

// Edit is a policy before and after. There is none before if it has to be created.
type Edit struct{ Before, After *v1alpha1.VolumePolicy }

func EditOf(found cluster.Target) Edit {
	if found.Policy == nil {
		return Edit{After: smallestPolicy(found.Set)}
	}
	return Edit{Before: found.Policy, After: found.Policy.DeepCopy()}
}

// smallestPolicy is the one that a set would get.
func smallestPolicy(set *appsv1.StatefulSet) *v1alpha1.VolumePolicy {
	return &v1alpha1.VolumePolicy{
		ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: set.Name},
		Spec:       v1alpha1.VolumePolicySpec{Target: v1alpha1.Target{StatefulSet: set.Name}, Allow: v1alpha1.AllowOnline},
	}
}

func (e Edit) ChangesNothing() bool {
	return e.Before != nil && equality.Semantic.DeepEqual(e.Before.Spec, e.After.Spec)
}

// Edit checks a request against the inventory, and returns the policy with it declared.
func (s *Inventory) Edit(name string, asked Request) (Edit, error) {
	found, err := s.Resolve(name)
	if err != nil {
		return Edit{}, err
	}
	e := EditOf(found)
	spec := &e.After.Spec
	if e.Before == nil && pick.Named(s.Policies, e.After.Name) != nil {
		return e, failure.New("No VolumePolicy targets StatefulSet %s, and a policy with another target already has that name. Write a policy with another name.", e.After.Name)
	}
	if spec.Target.ClaimSelector != nil && (asked.Class != "" || cmp.Or(asked.Allow, spec.Allow) != v1alpha1.AllowOnline) {
		return e, failure.New("VolumePolicy %s has a claimSelector, and so only grows PVCs online. Leave out --class and --allow.", e.After.Name)
	}
	if asked.Size == nil && asked.Class == "" {
		SetAllow(e.After, asked.Allow)
		return e, nil
	}
	if targets := s.targets(e.After); found.Set != nil && len(targets) > 1 {
		return e, failure.New("VolumePolicy %s declares the volumes of %d StatefulSets, and not of %s alone. To change them all, name vpol/%[1]s.",
			e.After.Name, len(targets), found.Set.Name)
	}
	volume, err := s.volume(e.After, asked.Volume)
	if err != nil {
		return e, err
	}
	SetAllow(e.After, asked.Allow, volume.Name)
	volume.Size = cmp.Or(asked.Size, volume.Size)
	// An entry that has acted would stall the policy after the claim's next move.
	spec.Rollback = slices.DeleteFunc(spec.Rollback, func(entry v1alpha1.Rollback) bool {
		return slices.ContainsFunc(s.Claims.Items, func(claim corev1.PersistentVolumeClaim) bool {
			return claim.Annotations[v1alpha1.RestoredAnnotation] == entry.To && claim.Status.Phase == corev1.ClaimBound
		})
	})
	if asked.Class != "" {
		if !s.Classes.Has(asked.Class) {
			return e, failure.New("There is no StorageClass %q. %s", asked.Class, failure.Suggest(asked.Class, pick.Names(s.Classes.All)))
		}
		volume.StorageClassName = &asked.Class
	}
	return e, nil
}

// volume returns a policy's entry for a volume, which it adds if need be. A policy's only volume needs no name.
func (s *Inventory) volume(policy *v1alpha1.VolumePolicy, name string) (*v1alpha1.Volume, error) {
	known := s.VolumeNames(policy)
	switch {
	case len(known) == 0 && policy.Spec.Target.ClaimSelector != nil:
		name = cmp.Or(name, "data")
	case len(known) == 0:
		return nil, failure.New("%s has no StatefulSet with a claim template, so there is no volume to change.", policy.Name)
	case name == "" && len(known) > 1:
		return nil, failure.Misuse("%s has the volumes %s. Name one of them as the next argument.", policy.Name, failure.Some(known))
	case name == "":
		name = known[0]
	case !slices.Contains(known, name):
		return nil, failure.New("%s has no volume %q. %s", policy.Name, name, failure.Suggest(name, known))
	}
	volumes := &policy.Spec.Volumes
	isIt := func(volume v1alpha1.Volume) bool { return volume.Name == name }
	if !slices.ContainsFunc(*volumes, isIt) {
		*volumes = append(*volumes, v1alpha1.Volume{Name: name})
	}
	return &(*volumes)[slices.IndexFunc(*volumes, isIt)], nil
}

func (s *Inventory) VolumeNames(policy *v1alpha1.VolumePolicy) []string {
	var names []string
	for _, volume := range policy.Spec.Volumes {
		if len(volume.From) > 0 || policy.Spec.Target.ClaimSelector != nil {
			names = append(names, volume.Name)
		}
	}
	if d := pick.Named(s.deployments.Items, policy.Spec.Target.Deployment); d != nil {
		names = append(names, inherit.OfDeployment(d).Volumes...)
	}
	for _, set := range s.targets(policy) {
		added, _ := pending.Reshape(set)
		names = slices.Concat(names, pick.Names(set.Spec.VolumeClaimTemplates), pick.Names(added))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Save writes an edit, unless the spec that it was planned on has changed. A new status alone does not stop it.
func Save(ctx context.Context, c cluster.Cluster, e Edit) error {
	if e.Before == nil {
		return c.Create(ctx, e.After)
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		var live v1alpha1.VolumePolicy
		if err := c.Get(ctx, client.ObjectKeyFromObject(e.Before), &live); err != nil {
			return err
		}
		if live.UID != e.Before.UID || live.Generation != e.Before.Generation {
			return failure.New("Someone has edited VolumePolicy %s meanwhile, so nothing was changed. Run the command again.", live.Name)
		}
		live.ObjectMeta.DeepCopyInto(&e.After.ObjectMeta)
		e.After.Status = live.Status
		return c.Patch(ctx, e.After, client.MergeFromWithOptions(&live, client.MergeFromWithOptimisticLock{}))
	})
}
