package model

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// argoOptions keep Argo CD from pruning an object, and from calling its Application out of sync for that.
var argoOptions = map[string]string{
	"argocd.argoproj.io/sync-options":    "Prune=false",
	"argocd.argoproj.io/compare-options": "IgnoreExtraneous",
}

// PreventPruning annotates a claim that Argo CD may track by its label, and reports whether that is a change. Argo CD
// otherwise spares such a claim only while a StatefulSet exists that has its template.
func PreventPruning(claim *corev1.PersistentVolumeClaim) bool {
	tracked, changed := false, false
	for key := range claim.Labels {
		tracked = tracked || strings.HasSuffix(key, "/instance")
	}
	for key, option := range argoOptions {
		options := claim.Annotations[key]
		if tracked && !slices.ContainsFunc(strings.Split(options, ","), func(has string) bool { return strings.TrimSpace(has) == option }) {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, key, strings.TrimPrefix(options+","+option, ","))
			changed = true
		}
	}
	return changed
}
