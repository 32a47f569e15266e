// Package deployment owns the target that is a Deployment. It has one member: all the claims that its pod template names, and all its pods.
package deployment

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// Workload is a Deployment and what belongs to it.
type Workload struct {
	*appsv1.Deployment
	// Pods have to include all that name one of its claims.
	Pods []*corev1.Pod
	// Claims are those of Volumes that Stowage may change, by name.
	Claims map[string]*corev1.PersistentVolumeClaim
	// Kept are the claims that hold its replaced volumes.
	Kept []*corev1.PersistentVolumeClaim
	// Changes are those of any policy.
	Changes []v1alpha1.VolumeChange
	// Topology is nil if the nodes and volumes have not been read.
	Topology *placement.Topology
	// Rivals are the other policies that target it, or one of its claims.
	Rivals []string
}

// Targets reports whether a policy is in force for a Deployment of its namespace.
func Targets(policy *v1alpha1.VolumePolicy, name string) bool {
	return policy.DeletionTimestamp == nil && policy.Spec.Target.Deployment == name
}

// Volume is a name under which the pods have a claim.
type Volume struct{ Name, Claim string }

// Volumes has each claim once.
func Volumes(d *appsv1.Deployment) []Volume {
	var volumes []Volume
	seen := sets.New[string]()
	for _, volume := range d.Spec.Template.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil && !seen.Has(source.ClaimName) {
			seen.Insert(source.ClaimName)
			volumes = append(volumes, Volume{volume.Name, source.ClaimName})
		}
	}
	return volumes
}

// ClaimNames are those of Volumes.
func ClaimNames(d *appsv1.Deployment) []string {
	return eviction.ClaimNames(&corev1.Pod{Spec: d.Spec.Template.Spec})
}

// Owns goes by the name that a Deployment gives each of its ReplicaSets.
func Owns(deployment string, pod *corev1.Pod) bool {
	owner, hash := metav1.GetControllerOfNoCopy(pod), pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	if owner == nil || owner.Kind != "ReplicaSet" {
		return false
	}
	stem, hashed := strings.CutSuffix(owner.Name, "-"+hash)
	return hashed && (stem == deployment || (len(owner.Name) == validation.DNS1123SubdomainMaxLength && strings.HasPrefix(deployment, stem)))
}

// NextPod is one that the Deployment would make now.
func NextPod(d *appsv1.Deployment) *corev1.Pod {
	template := d.Spec.Template.DeepCopy()
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Name, Labels: template.Labels}, Spec: template.Spec}
}

// users are the pods that have one of its claims, or are held. Its own come in the order in which they can stand for the others.
func (w Workload) users() (own, strangers []*corev1.Pod) {
	for _, pod := range w.Pods {
		uses := slices.ContainsFunc(eviction.ClaimNames(pod), func(claim string) bool { return w.Claims[claim] != nil })
		switch {
		case model.HeldBy(pod) != "" && Owns(w.Name, pod), uses && !model.Terminal(pod) && Owns(w.Name, pod):
			own = append(own, pod)
		case uses && !model.Terminal(pod) && pod.Labels[v1alpha1.RoleLabel] == "":
			strangers = append(strangers, pod)
		}
	}
	slices.SortFunc(own, func(a, b *corev1.Pod) int {
		return cmp.Or(w.rank(a)-w.rank(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	return own, strangers
}

func (w Workload) rank(pod *corev1.Pod) int {
	switch {
	case slices.ContainsFunc(w.Changes, func(change v1alpha1.VolumeChange) bool {
		return model.Busy(&change) && change.Status.Hold != nil && change.Status.Hold.PodUID == pod.UID
	}):
		return 0
	case model.IsReady(pod):
		return 1
	case model.OnNode(pod) && model.Begun(pod):
		return 2
	case model.Begun(pod): // It is stopping, and still has the volumes.
		return 3
	default:
		return 4
	}
}

// Pod is the one that stands for all its pods, or nil.
func (w Workload) Pod() *corev1.Pod {
	own, _ := w.users()
	return cmp.Or(own...)
}

// declared lays a policy's overrides over what the claims' own manifests ask for.
func (w Workload) declared(policy *v1alpha1.VolumePolicy) ([]model.Volume, *report.Report) {
	var volumes []model.Volume
	for _, mounted := range Volumes(w.Deployment) {
		claim := w.Claims[mounted.Claim]
		if claim == nil {
			continue
		}
		asked, edited, err := pending.Manifest(claim)
		if err != nil {
			return nil, report.Stall(v1alpha1.ReasonInvalidWish, "The annotation %s of PVC %s cannot be used: %s. Remove it, and apply the PVC's manifest again.",
				v1alpha1.PendingEditAnnotation, claim.Name, report.Quote(err))
		}
		asked.Name = mounted.Name
		volume := model.Overridden(policy, asked)
		volume.NewModes, volume.Exact = edited, volume.Exact || (edited && volume.AutoGrow == nil)
		volumes = append(volumes, volume)
	}
	switch {
	case len(w.Rivals) > 0:
		return volumes, report.Stall(v1alpha1.ReasonPolicyConflict,
			"Deployment %s, or one of its PVCs, is also targeted by VolumePolicy %s, so this one leaves it alone. Delete one, or narrow its target.",
			w.Name, report.Clip(strings.Join(w.Rivals, ", "), report.MaxQuote))
	case w.DeletionTimestamp != nil:
		return volumes, report.Progressing("Deployment %s is being deleted.", w.Name)
	}
	return volumes, nil
}

// Lapsed are the claims with a pending edit that no longer counts. Their next growth would revive it.
func (w Workload) Lapsed() (lapsed []*corev1.PersistentVolumeClaim) {
	for _, name := range slices.Sorted(maps.Keys(w.Claims)) {
		if edit, err := pending.Claim(w.Claims[name]); edit == nil && err == nil && metav1.HasAnnotation(w.Claims[name].ObjectMeta, v1alpha1.PendingEditAnnotation) {
			lapsed = append(lapsed, w.Claims[name])
		}
	}
	return lapsed
}

// Clone is a copy whose claims and changes a preview may change.
func (w Workload) Clone() *Workload {
	w.Changes, w.Claims = (&v1alpha1.VolumeChangeList{Items: w.Changes}).DeepCopy().Items, maps.Clone(w.Claims)
	for name, claim := range w.Claims {
		w.Claims[name] = claim.DeepCopy()
	}
	return &w
}
