package cli

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/view"
	"stowage.dev/stowage/internal/kit/untrusted"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// overridden says where a policy declares something else than a set's owner has asked for.
func overridden(policy *v1alpha1.VolumePolicy, set *appsv1.StatefulSet) []string {
	var notes []string
	templates, _, _ := pending.Templates(set) // The policy stalls on an error.
	for _, template := range templates {
		differs := func(declared, asked string) {
			notes = append(notes, fmt.Sprintf("The claims of %s follow the %s in the policy's spec.volumes, and not the %s in StatefulSet %s.",
				template.Name, declared, asked, set.Name))
		}
		override, size := model.Override(policy, template.Name), template.Spec.Resources.Requests.Storage()
		if override.Size != nil && (untrusted.CheckQuantity(size.String()) != nil || !override.Size.Equal(*size)) {
			differs(override.Size.String(), size.String())
		}
		if declared, asked := override.StorageClassName, model.ClassOf(&template); declared != nil && !ptr.Equal(declared, asked) {
			differs("class "+*declared, describeClass(asked))
		}
		if declared, asked := override.VolumeAttributesClassName, template.Spec.VolumeAttributesClassName; declared != nil && asked != nil && *declared != *asked {
			differs("attributes class "+*declared, "attributes class "+*asked)
		}
	}
	return notes
}

func describeClass(class *string) string {
	switch {
	case class == nil:
		return "default class"
	case *class == "":
		return "empty class"
	default:
		return "class " + *class
	}
}

// widen adds to a status what only the claims and the sets tell.
func (c cluster) widen(ctx context.Context, status *view.Status) error {
	status.Classes, status.Overrides = map[types.NamespacedName]string{}, map[types.UID][]string{}
	var claims corev1.PersistentVolumeClaimList
	err := c.list(ctx, &claims)
	if status.ClaimsForbidden = apierrors.IsForbidden(err); err != nil && !status.ClaimsForbidden {
		return err
	}
	for i := range claims.Items {
		status.Classes[client.ObjectKeyFromObject(&claims.Items[i])] = ptr.Deref(model.ClassOf(&claims.Items[i]), "")
	}
	sets, err := c.statefulSets(ctx)
	if err != nil {
		return err
	}
	namespaces := map[string]*inventory{}
	for _, set := range sets {
		s := cmp.Or(namespaces[set.Namespace], &inventory{})
		s.sets.Items, namespaces[set.Namespace] = append(s.sets.Items, set), s
	}
	for i := range status.Policies {
		// A workload declares its disks by overrides, and nobody edits its templates.
		if policy := &status.Policies[i]; namespaces[policy.Namespace] != nil && workloadOf(policy).kind == "" {
			for _, set := range namespaces[policy.Namespace].targets(policy) {
				status.Overrides[policy.UID] = append(status.Overrides[policy.UID], overridden(policy, set)...)
			}
		}
	}
	return nil
}
