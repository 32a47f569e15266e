package statefulset

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// Backing is what is behind one of a pod's volumes.
type Backing struct {
	Claim   string
	HasData bool
	// Configuration is what Kubernetes writes for the pod.
	Configuration bool
}

// Backing is empty if the set has no such volume.
func (s Set) Backing(volume, pod string) Backing {
	if s.HasTemplate(volume) {
		name := ClaimName(volume, pod)
		return Backing{Claim: name, HasData: s.Claims[name] != nil && s.Claims[name].Status.Phase != corev1.ClaimPending}
	}
	volumes := s.Spec.Template.Spec.Volumes
	i := slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == volume })
	if i < 0 {
		return Backing{}
	}
	switch v := volumes[i]; {
	case v.PersistentVolumeClaim != nil:
		return Backing{Claim: v.PersistentVolumeClaim.ClaimName, HasData: true}
	case v.ConfigMap != nil, v.Secret != nil, v.Projected != nil, v.DownwardAPI != nil, v.Image != nil:
		return Backing{Configuration: true}
	default:
		return Backing{HasData: v.EmptyDir == nil && v.Ephemeral == nil && v.VolumeSource != corev1.VolumeSource{}}
	}
}

// formerVolumes lists those that a pod has from templates which its set no longer has.
func (s Set) formerVolumes(pod *corev1.Pod) []string {
	var former []string
	for _, volume := range pod.Spec.Volumes {
		name := ClaimName(volume.Name, pod.Name)
		if claim := volume.PersistentVolumeClaim; claim != nil && claim.ClaimName == name && s.Backing(volume.Name, pod.Name).Claim != name {
			former = append(former, volume.Name)
		}
	}
	return former
}

// Reverting reports whether a set's pending edit removes a template that some pod has yet to start on, or changes another field while a
// pod is not Ready. The rollout that it takes back may never finish, so it does not wait for that.
func (s Set) Reverting() bool {
	if len(ChangedFields(s.StatefulSet)) > 0 && !s.belowPartition(s.firstOrdinal()) && !pick.All(slices.Collect(maps.Values(s.Pods)), model.IsReady) {
		return true
	}
	_, removed := pending.Reshape(s.StatefulSet)
	return slices.ContainsFunc(removed, func(volume string) bool {
		return slices.ContainsFunc(s.podOrdinals(), func(ordinal int) bool {
			pod := s.Pods[ordinal]
			claim := s.Backing(volume, pod.Name)
			return !model.UsesClaim(pod, claim.Claim) || (model.Unscheduled(pod) && !claim.HasData)
		})
	})
}

// ClassesOf lists the classes that the claims of one volume have.
func (s Set) ClassesOf(volume string) []string {
	classes := sets.New[string]()
	for name, claim := range s.Claims {
		if StemOf(name) == ClaimName(volume, s.Name) {
			classes.Insert(model.ClassName(claim))
		}
	}
	return sets.List(classes)
}

// MarkedVolumes lists the volumes that a set's claims name as newer. A policy's decision needs their claims too, whether or
// not it still speaks of them.
func (s Set) MarkedVolumes() []string {
	marked := sets.New[string]()
	for _, claim := range s.Claims {
		marked.Insert(model.FilledFrom(claim).UnsortedList()...)
	}
	return sets.List(marked)
}

// MakesClaim reports whether a claim has the name that one of a set's stored templates gives.
func MakesClaim(set *appsv1.StatefulSet, claim string) bool {
	return slices.ContainsFunc(set.Spec.VolumeClaimTemplates, func(t corev1.PersistentVolumeClaim) bool { return ClaimName(t.Name, set.Name) == StemOf(claim) })
}

// PodOfClaim is nil if the pod that one of the set's claims is for does not exist.
func (s Set) PodOfClaim(claim string) *corev1.Pod { return s.Pods[ordinalOf(claim)] }
