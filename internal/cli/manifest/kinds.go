package manifest

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/failure"
)

const statefulSetKind = "StatefulSet"

// kindSort is what an object's kind is to a plan.
type kindSort int

const (
	otherKind kindSort = iota
	setKind
	classKind
	claimKind
	deploymentKind
	ownKind
	// namesakeKind is another project's, such as OpenKruise's StatefulSet.
	namesakeKind
)

// sortKind refuses a kind that no cluster has, where one that a plan reads was meant.
func sortKind(kind schema.GroupVersionKind) (kindSort, error) {
	switch kind {
	case corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"):
		return claimKind, nil
	case appsv1.SchemeGroupVersion.WithKind("Deployment"):
		return deploymentKind, nil
	}
	sort, meant := setKind, appsv1.SchemeGroupVersion.WithKind(statefulSetKind)
	if i := slices.IndexFunc(cluster.OwnKinds, func(name string) bool { return strings.EqualFold(name, kind.Kind) }); i >= 0 {
		sort, meant = ownKind, v1alpha1.GroupVersion.WithKind(cluster.OwnKinds[i])
	} else if class := storagev1.SchemeGroupVersion.WithKind("StorageClass"); strings.EqualFold(class.Kind, kind.Kind) {
		sort, meant = classKind, class
	}
	// Any other project's group has a dot.
	group := strings.ToLower(kind.Group)
	foreign := strings.Contains(group, ".") && !strings.Contains(group, "stowage") && !strings.HasSuffix(group, ".k8s.io")
	switch sameName := strings.EqualFold(kind.Kind, meant.Kind); {
	case kind == meant:
		return sort, nil
	case sameName && foreign:
		return namesakeKind, nil
	case sameName:
		return otherKind, failure.New("%s of %q is unknown. Write `apiVersion: %s` and `kind: %s`.", kind.Kind, kind.GroupVersion(), meant.GroupVersion(), meant.Kind)
	case kind.Group == v1alpha1.GroupVersion.Group:
		return otherKind, failure.New("Stowage has no such kind. %s", failure.Suggest(kind.Kind, cluster.OwnKinds))
	case kind.GroupVersion() == appsv1.SchemeGroupVersion && !scheme.Scheme.Recognizes(kind):
		return otherKind, failure.New("apps/v1 has no such kind. %s", failure.Suggest(kind.Kind, []string{statefulSetKind, "Deployment", "DaemonSet", "ReplicaSet"}))
	default:
		return otherKind, nil
	}
}
