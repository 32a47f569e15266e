package manifest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

// SamePod reports whether a manifest's pod template is the stored one. Only the API server knows all its defaults, but
// each is a single value or an empty object. So a single value that the manifest leaves out is taken for one.
func SamePod(sent, stored corev1.PodTemplateSpec) bool {
	// An apply keeps those of others, such as that of kubectl rollout restart.
	sent.Annotations = labels.Merge(stored.Annotations, sent.Annotations)
	// These types always convert.
	is, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&sent)
	was, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&stored)
	return sameButForDefaults(is, was)
}

func sameButForDefaults(sent, stored any) bool {
	switch was := stored.(type) {
	case []any:
		is, _ := sent.([]any)
		return slices.EqualFunc(is, was, sameButForDefaults)
	case map[string]any:
		is, given := sent.(map[string]any)
		for key, value := range is {
			if !sameButForDefaults(value, was[key]) {
				return false
			}
		}
		for key, value := range was {
			if _, ok := is[key]; !ok && !sameButForDefaults(nil, value) {
				return false
			}
		}
		return given || len(was) == 0
	default:
		return sent == nil || sent == stored
	}
}
