package plan

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/drivers"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// Volume is what is declared for the claims of one template.
type Volume struct {
	Name string
	Size resource.Quantity
	// Class is nil when none is named, and the claims are not on their way back to the default: each claim then keeps its own.
	Class *string
	// AttributesClass is nil when none is named: each claim then keeps its own.
	AttributesClass *string
	Expansion       v1alpha1.Expansion
	AutoGrow        *v1alpha1.AutoGrow
}

// Declared lays a policy's overrides over the templates that the set's owner asked for.
func Declared(policy *v1alpha1.VolumePolicy, set *appsv1.StatefulSet) ([]Volume, error) {
	templates, _, err := pending.Templates(set)
	if err != nil {
		return nil, err
	}
	var volumes []Volume
	former := pending.FormerClassesOf(set)
	for _, template := range templates {
		override := Override(policy, template.Name)
		volume := Volume{
			Name:      template.Name,
			Size:      ptr.Deref(override.Size, *template.Spec.Resources.Requests.Storage()),
			Class:     ClassOf(&template),
			Expansion: override.Expansion,
			AutoGrow:  override.AutoGrow,
		}
		if class := former[template.Name]; class != "" && volume.Class == nil {
			volume.Class = &class
		}
		if override.StorageClassName != nil {
			volume.Class = override.StorageClassName
		}
		if name := cmp.Or(override.VolumeAttributesClassName, template.Spec.VolumeAttributesClassName); ptr.Deref(name, "") != "" {
			volume.AttributesClass = name
		}
		volumes = append(volumes, volume)
	}
	return volumes, nil
}

// VolumeNames lists the volumes whose claims a policy's decisions read: a set's templates, and both ends of each fill.
func VolumeNames(policy *v1alpha1.VolumePolicy, set *appsv1.StatefulSet) []string {
	var names []string
	for _, template := range set.Spec.VolumeClaimTemplates {
		names = append(names, template.Name)
	}
	for _, volume := range policy.Spec.Volumes {
		for _, source := range volume.From {
			names = append(names, volume.Name, source.Volume)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Override returns the policy's entry for a template, which is empty if there is none.
func Override(policy *v1alpha1.VolumePolicy, template string) v1alpha1.Volume {
	for _, volume := range policy.Spec.Volumes {
		if volume.Name == template {
			return volume
		}
	}
	return v1alpha1.Volume{}
}

// ClassOf returns the class that a claim or template names. As in Kubernetes, the old annotation wins over the field.
func ClassOf(claim *corev1.PersistentVolumeClaim) *string {
	if class, ok := claim.Annotations[corev1.BetaStorageClassAnnotation]; ok {
		return &class
	}
	return claim.Spec.StorageClassName
}

// Targets reports whether a policy is in force for a set of its namespace.
func Targets(policy *v1alpha1.VolumePolicy, set metav1.Object) bool {
	target := policy.Spec.Target
	if policy.DeletionTimestamp != nil || target.ClaimSelector != nil {
		return false
	}
	if target.Selector == nil {
		return target.StatefulSet == set.GetName()
	}
	selector, err := metav1.LabelSelectorAsSelector(target.Selector)
	return err == nil && selector.Matches(labels.Set(set.GetLabels()))
}

// Classes is the cluster's storage, as far as decisions depend on it.
type Classes struct {
	All []storagev1.StorageClass
	// OnlineProvisioners are known to grow a volume while it is attached.
	OnlineProvisioners []string
	// Cooldowns are the defaults of autoGrow.cooldown, by provisioner.
	Cooldowns map[string]time.Duration
	// ChangesPerDay are how often a volume may be changed in any 24 hours, by provisioner.
	ChangesPerDay map[string]int
}

// Has reports whether a class exists.
func (c Classes) Has(name string) bool { return c.named(name) != nil }

func (c Classes) named(name string) *storagev1.StorageClass {
	if i := slices.IndexFunc(c.All, func(class storagev1.StorageClass) bool { return class.Name == name }); i >= 0 {
		return &c.All[i]
	}
	return nil
}

// growsOnline takes an unknown class to be offline: that costs a restart, where the other guess costs a failed request.
func (c Classes) growsOnline(volume Volume, class *storagev1.StorageClass) bool {
	for _, said := range []v1alpha1.Expansion{volume.Expansion, v1alpha1.Expansion(class.Annotations[v1alpha1.ExpansionAnnotation])} {
		if said == v1alpha1.ExpansionOnline || said == v1alpha1.ExpansionOffline {
			return said == v1alpha1.ExpansionOnline
		}
	}
	return drivers.Match(c.OnlineProvisioners, class.Provisioner)
}

// GrowsOnline reports whether a class's volumes are grown while attached, unless a policy says otherwise.
func (c Classes) GrowsOnline(class *storagev1.StorageClass) bool {
	return c.growsOnline(Volume{}, class)
}

// The API server fills these in. The defaults here serve a policy that it has not seen.

func maxUnavailable(policy *v1alpha1.VolumePolicy) int {
	return int(ptr.Deref(policy.Spec.MaxUnavailable, 1))
}

func maxDowntime(policy *v1alpha1.VolumePolicy) time.Duration {
	return ptr.Deref(policy.Spec.MaxDowntime, metav1.Duration{Duration: 15 * time.Minute}).Duration
}
