package model

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/drivers"
	"stowage.dev/stowage/internal/kit/pick"
)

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
func (c Classes) Has(name string) bool { return c.Find(name) != nil }

// Of is nil if a claim has no class, or that is gone.
func (c Classes) Of(claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	return c.Find(ClassName(claim))
}

// Find is nil if there is no such class.
func (c Classes) Find(name string) *storagev1.StorageClass {
	if i := slices.IndexFunc(c.All, func(class storagev1.StorageClass) bool { return class.Name == name }); i >= 0 {
		return &c.All[i]
	}
	return nil
}

// GrowsOnlineFor takes an unknown class to be offline: that costs a restart, where the other guess costs a failed request.
func (c Classes) GrowsOnlineFor(volume Volume, class *storagev1.StorageClass) bool {
	for _, said := range []v1alpha1.Expansion{volume.Expansion, v1alpha1.Expansion(class.Annotations[v1alpha1.ExpansionAnnotation])} {
		if said == v1alpha1.ExpansionOnline || said == v1alpha1.ExpansionOffline {
			return said == v1alpha1.ExpansionOnline
		}
	}
	return drivers.Match(c.OnlineProvisioners, class.Provisioner)
}

// NeverGrows reports whether a class's driver grows no volume. The user's word goes before the table of drivers.
func (c Classes) NeverGrows(volume Volume, class *storagev1.StorageClass) bool {
	return drivers.Of(class).Growth == drivers.Never && !c.GrowsOnlineFor(volume, class)
}

// GrowsOnline reports whether a class's volumes are grown while attached, unless a policy says otherwise.
func (c Classes) GrowsOnline(class *storagev1.StorageClass) bool {
	return c.GrowsOnlineFor(Volume{}, class)
}

// Default names the class that a claim with none gets, if any. Kubernetes takes the newest of several.
func (c Classes) Default() string {
	defaults := pick.Where(c.All, func(class storagev1.StorageClass) bool {
		return class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
			class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
	})
	if len(defaults) == 0 {
		return ""
	}
	return slices.MinFunc(defaults, func(a, b storagev1.StorageClass) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}).Name
}

// Expands reports whether a claim's class lets it grow in place.
func (c Classes) Expands(claim *corev1.PersistentVolumeClaim) bool {
	class := c.Of(claim)
	return class != nil && ptr.Deref(class.AllowVolumeExpansion, false)
}

// ClassOf returns the class that a claim or template names. As in Kubernetes, the old annotation wins over the field.
func ClassOf(claim *corev1.PersistentVolumeClaim) *string {
	if class, ok := claim.Annotations[corev1.BetaStorageClassAnnotation]; ok {
		return &class
	}
	return claim.Spec.StorageClassName
}

// ClassName is empty if a claim has no class.
func ClassName(claim *corev1.PersistentVolumeClaim) string { return ptr.Deref(ClassOf(claim), "") }
