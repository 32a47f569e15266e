package cli

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// request is what plan and resize are asked to declare. Empty parts stay as they are.
type request struct {
	volume string
	size   *resource.Quantity
	class  string
	allow  v1alpha1.Allow
}

// edit is a policy before and after. There is none before if it has to be created.
type edit struct{ before, after *v1alpha1.VolumePolicy }

func editOf(found target) edit {
	if found.policy == nil {
		return edit{after: smallestPolicy(found.set)}
	}
	return edit{before: found.policy, after: found.policy.DeepCopy()}
}

func (e edit) changesNothing() bool {
	return e.before != nil && equality.Semantic.DeepEqual(e.before.Spec, e.after.Spec)
}

// edit checks a request against the inventory, and returns the policy with it declared.
func (s *inventory) edit(name string, asked request) (edit, error) {
	found, err := s.resolve(name)
	if err != nil {
		return edit{}, err
	}
	e := editOf(found)
	spec := &e.after.Spec
	if e.before == nil && named(s.policies, e.after.Name) != nil {
		return e, fail("No VolumePolicy targets StatefulSet %s, and one for something else has its name. Write a policy for it.", e.after.Name)
	}
	if spec.Target.ClaimSelector != nil && (asked.class != "" || cmp.Or(asked.allow, spec.Allow) != v1alpha1.AllowOnline) {
		return e, fail("VolumePolicy %s has a claimSelector, and so only grows claims online. Leave out --class and --allow.", e.after.Name)
	}
	if asked.size == nil && asked.class == "" {
		setAllow(e.after, asked.allow)
		return e, nil
	}
	if targets := s.targets(e.after); found.set != nil && len(targets) > 1 {
		return e, fail("VolumePolicy %s declares the volumes of %d StatefulSets, and not of %s alone. To change them all, name vpol/%[1]s.",
			e.after.Name, len(targets), found.set.Name)
	}
	volume, err := s.volume(e.after, asked.volume)
	if err != nil {
		return e, err
	}
	setAllow(e.after, asked.allow, volume.Name)
	volume.Size = cmp.Or(asked.size, volume.Size)
	// An entry that has acted would stall the policy after the claim's next move.
	spec.Rollback = slices.DeleteFunc(spec.Rollback, func(entry v1alpha1.Rollback) bool {
		return slices.ContainsFunc(s.claims.Items, func(claim corev1.PersistentVolumeClaim) bool {
			return claim.Annotations[v1alpha1.RestoredAnnotation] == entry.To && claim.Status.Phase == corev1.ClaimBound
		})
	})
	if asked.class != "" {
		if !s.classes.Has(asked.class) {
			return e, fail("There is no StorageClass %q. %s", asked.class, suggest(asked.class, namesOf(s.classes.All)))
		}
		volume.StorageClassName = &asked.class
	}
	return e, nil
}

// volume returns a policy's entry for a volume, which it adds if need be. A policy's only volume needs no name.
func (s *inventory) volume(policy *v1alpha1.VolumePolicy, name string) (*v1alpha1.Volume, error) {
	known := s.volumeNames(policy)
	switch {
	case len(known) == 0 && policy.Spec.Target.ClaimSelector != nil:
		name = cmp.Or(name, "data")
	case len(known) == 0:
		return nil, fail("%s has no StatefulSet with a claim template, so there is no volume to change.", policy.Name)
	case name == "" && len(known) > 1:
		return nil, misuse("%s has the volumes %s. Name one after it.", policy.Name, some(known))
	case name == "":
		name = known[0]
	case !slices.Contains(known, name):
		return nil, fail("%s has no volume %q. %s", policy.Name, name, suggest(name, known))
	}
	volumes := &policy.Spec.Volumes
	isIt := func(volume v1alpha1.Volume) bool { return volume.Name == name }
	if !slices.ContainsFunc(*volumes, isIt) {
		*volumes = append(*volumes, v1alpha1.Volume{Name: name})
	}
	return &(*volumes)[slices.IndexFunc(*volumes, isIt)], nil
}

func (s *inventory) volumeNames(policy *v1alpha1.VolumePolicy) []string {
	var names []string
	for _, volume := range policy.Spec.Volumes {
		if len(volume.From) > 0 || policy.Spec.Target.ClaimSelector != nil {
			names = append(names, volume.Name)
		}
	}
	for _, set := range s.targets(policy) {
		added, _ := pending.Reshape(set)
		names = slices.Concat(names, namesOf(set.Spec.VolumeClaimTemplates), namesOf(added))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// save writes an edit, unless the spec that it was planned on has changed. A new status alone does not stop it.
func (c cluster) save(ctx context.Context, e edit) error {
	if e.before == nil {
		return c.Create(ctx, e.after)
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		var live v1alpha1.VolumePolicy
		if err := c.Get(ctx, client.ObjectKeyFromObject(e.before), &live); err != nil {
			return err
		}
		if live.UID != e.before.UID || live.Generation != e.before.Generation {
			return fail("Someone has edited VolumePolicy %s meanwhile, so nothing was changed. Run the command again.", live.Name)
		}
		live.ObjectMeta.DeepCopyInto(&e.after.ObjectMeta)
		e.after.Status = live.Status
		return c.Patch(ctx, e.after, client.MergeFromWithOptions(&live, client.MergeFromWithOptimisticLock{}))
	})
}
