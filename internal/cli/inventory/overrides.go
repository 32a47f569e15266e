package inventory

import (
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/cluster"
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
			notes = append(notes, fmt.Sprintf("The PVCs of %s follow the %s in the policy's spec.volumes, and not the %s in StatefulSet %s.",
				template.Name, declared, asked, set.Name))
		}
		override, size := model.Override(policy, template.Name), template.Spec.Resources.Requests.Storage()
		if override.Size != nil && (untrusted.CheckQuantity(size.String()) != nil || !override.Size.Equal(*size)) {
			differs(override.Size.String(), size.String())
		}
		if declared, asked := override.StorageClassName, model.ClassOf(&template); declared != nil && !ptr.Equal(declared, asked) {
			differs("StorageClass "+*declared, describeClass(asked))
		}
		if declared, asked := override.VolumeAttributesClassName, template.Spec.VolumeAttributesClassName; declared != nil && asked != nil && *declared != *asked {
			differs("VolumeAttributesClass "+*declared, "VolumeAttributesClass "+*asked)
		}
	}
	return notes
}

func describeClass(class *string) string {
	switch {
	case class == nil:
		return "default StorageClass"
	case *class == "":
		return "empty storageClassName"
	default:
		return "StorageClass " + *class
	}
}

// Overrides says, for policies of any namespaces, where each overrides the templates of its sets.
func Overrides(policies []v1alpha1.VolumePolicy, sets []appsv1.StatefulSet) map[types.UID][]string {
	namespaces := map[string]*Inventory{}
	for _, set := range sets {
		s := cmp.Or(namespaces[set.Namespace], &Inventory{})
		s.Sets.Items, namespaces[set.Namespace] = append(s.Sets.Items, set), s
	}
	notes := map[types.UID][]string{}
	for i := range policies {
		// A workload declares its disks by overrides, and nobody edits its templates.
		if policy := &policies[i]; namespaces[policy.Namespace] != nil && cluster.WorkloadOf(policy).Kind == "" {
			for _, set := range namespaces[policy.Namespace].targets(policy) {
				notes[policy.UID] = append(notes[policy.UID], overridden(policy, set)...)
			}
		}
	}
	return notes
}
