package manifest

import (
	"cmp"
	"maps"
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stowage.dev/stowage/internal/cli/failure"
	"stowage.dev/stowage/internal/kit/pick"
)

// WithClasses applies a file's classes to the cluster's.
func WithClasses(live, sent []storagev1.StorageClass) ([]storagev1.StorageClass, error) {
	all := slices.Clone(live)
	stored := pick.ByName(all)
	var added []storagev1.StorageClass
	for _, class := range sent {
		was := stored[class.Name]
		if was == nil {
			added = append(added, class)
			continue
		}
		if fields := fixedClassFields(was, &class); len(fields) > 0 {
			return nil, failure.New("StorageClass %q would be refused: Kubernetes allows no change of %s. Give the new StorageClass another name.", class.Name, failure.Either(fields))
		}
		// An administrator may have set these by hand, as some remedies say.
		kept := maps.Clone(was.Annotations)
		maps.DeleteFunc(kept, func(key, _ string) bool { return appliedBefore(was, "metadata", "annotations", key) })
		if !appliedBefore(was, "allowVolumeExpansion") {
			class.AllowVolumeExpansion = cmp.Or(class.AllowVolumeExpansion, was.AllowVolumeExpansion)
		}
		was.Annotations, was.AllowVolumeExpansion = labels.Merge(kept, class.Annotations), class.AllowVolumeExpansion
	}
	return append(all, added...), nil
}

// fixedClassFields names those that a manifest gives another value, and that never change.
func fixedClassFields(was, sent *storagev1.StorageClass) []string {
	var fields []string
	for field, changed := range map[string]bool{
		"provisioner":       sent.Provisioner != was.Provisioner,
		"parameters":        !maps.Equal(labels.Merge(was.Parameters, sent.Parameters), was.Parameters),
		"reclaimPolicy":     givesAnother(sent.ReclaimPolicy, was.ReclaimPolicy),
		"volumeBindingMode": givesAnother(sent.VolumeBindingMode, was.VolumeBindingMode),
	} {
		if changed {
			fields = append(fields, field)
		}
	}
	slices.Sort(fields)
	return fields
}

func givesAnother[T comparable](sent, was *T) bool { return sent != nil && was != nil && *sent != *was }
