package kube

import (
	"cmp"
	"encoding/json"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stowage.dev/stowage/test/must"
)

// This file plays the StatefulSet controller. It knows no partition, first ordinal or minReadySeconds, and keeps no ControllerRevisions.

// SyncSets gives each set one sync.
func (c *Cluster) SyncSets() {
	for _, set := range All[*appsv1.StatefulSet](c) {
		if set.DeletionTimestamp != nil {
			continue
		}
		pods, revision := c.AdoptPods(set), updateRevision(set)
		rolledOut := c.syncReplicas(set, pods, revision) && c.scaleDown(set, pods) && c.rollOut(set, pods, revision)
		c.ObserveSet(set, revision, rolledOut)
	}
}

// updateRevision hashes the pod template only for a spec that is new.
func updateRevision(set *appsv1.StatefulSet) string {
	if set.Status.ObservedGeneration == set.Generation {
		return set.Status.UpdateRevision
	}
	return strconv.FormatUint(uint64(crc32.ChecksumIEEE(must.Get(json.Marshal(set.Spec.Template)))), 36)
}

// ObserveSet reports a set's spec as seen. It leaves out the counts of pods, which Stowage does not read.
func (c *Cluster) ObserveSet(set *appsv1.StatefulSet, revision string, rolledOut bool) {
	generation, current := set.Generation, set.Status.CurrentRevision
	if rolledOut || current == "" {
		current = revision
	}
	if status := &set.Status; status.ObservedGeneration != generation || status.CurrentRevision != current || status.UpdateRevision != revision {
		EditStatus(c, set, func(set *appsv1.StatefulSet) {
			set.Status.ObservedGeneration, set.Status.CurrentRevision, set.Status.UpdateRevision = generation, current, revision
		})
	}
}

// AdoptPods returns a set's pods by ordinal. The set may be from a cache that is behind, but adopts only while it exists.
func (c *Cluster) AdoptPods(set *appsv1.StatefulSet) map[int]*corev1.Pod {
	pods := map[int]*corev1.Pod{}
	for _, pod := range c.pods() {
		name, ordinal := splitOrdinal(pod.Name)
		if name != set.Name {
			continue
		}
		if metav1.GetControllerOfNoCopy(pod) == nil && pod.DeletionTimestamp == nil && selects(set.Spec.Selector, pod.Labels) {
			if live := Get[*appsv1.StatefulSet](c, set.Name); live != nil && live.UID == set.UID && live.DeletionTimestamp == nil {
				pod = Edit(c, pod, func(pod *corev1.Pod) { pod.OwnerReferences = slices.Concat(pod.OwnerReferences, ControlledBy(set)) })
			}
		}
		if metav1.IsControlledBy(pod, set) {
			pods[ordinal] = pod
		}
	}
	return pods
}

func selects(selector *metav1.LabelSelector, has map[string]string) bool {
	return selector == nil || must.Get(metav1.LabelSelectorAsSelector(selector)).Matches(labels.Set(has))
}

func ordered(set *appsv1.StatefulSet) bool {
	return set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
}

// syncReplicas reports whether the controller gets past them all.
func (c *Cluster) syncReplicas(set *appsv1.StatefulSet, pods map[int]*corev1.Pod, revision string) bool {
	failed := false
	for ordinal := range int(*set.Spec.Replicas) {
		failed = !c.syncReplica(set, pods, ordinal, revision) || failed
		// Parallel works in batches of 1, 2, 4 and so on, and begins none after an error.
		endsBatch := (ordinal+1)&(ordinal+2) == 0
		if (ordered(set) && (failed || !Ready(pods[ordinal]))) || (failed && endsBatch) {
			return false
		}
	}
	return !failed
}

// syncReplica reports whether it went without an error.
func (c *Cluster) syncReplica(set *appsv1.StatefulSet, pods map[int]*corev1.Pod, ordinal int, revision string) bool {
	pod := pods[ordinal]
	if pod == nil {
		if c.awaitsCollector(set, ordinal) {
			return true
		}
		// The claims come first, even if the name of the pod then proves to be taken.
		if !c.MakeClaims(set, ordinal) || Get[*corev1.Pod](c, podName(set, ordinal)) != nil {
			return false
		}
		pod = NewPod(set, ordinal, revision)
		c.create(pod)
		pods[ordinal] = pod
	}
	if Ended(pod) {
		c.deletePod(pod)
		return true
	}
	// Missing claims are made for any pod that is Pending, even one that is being deleted.
	if pod.Status.Phase == corev1.PodPending {
		if !c.MakeClaims(set, ordinal) {
			return false
		}
	} else if ordered(set) && !Ready(pod) {
		return true
	}
	if lacksVolume(set, pod) && (!ordered(set) || Ready(pod)) {
		c.MakeClaims(set, ordinal)
		return false // It tries to add the volume to the pod, which the API server refuses.
	}
	c.OwnClaims(set, pod)
	return true
}

func lacksVolume(set *appsv1.StatefulSet, pod *corev1.Pod) bool {
	for i := range set.Spec.VolumeClaimTemplates {
		if name := set.Spec.VolumeClaimTemplates[i].Name; !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == name }) {
			return true
		}
	}
	return false
}

// scaleDown removes surplus pods from the top, and reports whether the controller gets past them.
func (c *Cluster) scaleDown(set *appsv1.StatefulSet, pods map[int]*corev1.Pod) bool {
	var surplus []int
	for ordinal := range pods {
		if ordinal >= int(*set.Spec.Replicas) {
			surplus = append(surplus, ordinal)
		}
	}
	slices.Sort(surplus)
	for _, ordinal := range surplus {
		c.OwnClaims(set, pods[ordinal])
	}
	for i, ordinal := range slices.Backward(surplus) {
		// In order, a pod that is down goes only if it is the lowest such.
		waits := ordered(set) && !Ready(pods[ordinal]) && slices.ContainsFunc(surplus[:i], func(lower int) bool { return !Ready(pods[lower]) })
		if !waits {
			c.deletePod(pods[ordinal])
		}
		if ordered(set) {
			return false
		}
	}
	return true
}

// rollOut replaces outdated pods one at a time from the top, and reports whether it is done.
func (c *Cluster) rollOut(set *appsv1.StatefulSet, pods map[int]*corev1.Pod, revision string) bool {
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		return false
	}
	for ordinal := int(*set.Spec.Replicas) - 1; ordinal >= 0; ordinal-- {
		pod := pods[ordinal]
		if pod != nil && pod.Labels[appsv1.StatefulSetRevisionLabel] != revision {
			c.deletePod(pod)
			return false
		}
		if !Ready(pod) {
			return false
		}
	}
	return true
}

// deletePod goes by the store, as the same sync may have deleted the pod already.
func (c *Cluster) deletePod(pod *corev1.Pod) {
	if pod.DeletionTimestamp == nil && Get[*corev1.Pod](c, pod.Name) != nil {
		c.delete(pod)
	}
}

// MakeClaims makes those that a pod lacks. It reports false if one is being deleted.
func (c *Cluster) MakeClaims(set *appsv1.StatefulSet, ordinal int) bool {
	pod, usable := podName(set, ordinal), true
	for i := range set.Spec.VolumeClaimTemplates {
		template := &set.Spec.VolumeClaimTemplates[i]
		if claim := c.claim(template.Name + "-" + pod); claim != nil {
			usable = usable && claim.DeletionTimestamp == nil
			continue
		}
		claim := NewClaim(set, template, ordinal)
		if c.MakesClaim != nil {
			c.MakesClaim(pod, claim.Name)
		}
		c.create(claim)
	}
	return usable
}

// NewClaim is the claim that the controller makes from a template.
func NewClaim(set *appsv1.StatefulSet, template *corev1.PersistentVolumeClaim, ordinal int) *corev1.PersistentVolumeClaim {
	claim := template.DeepCopy()
	claim.Namespace, claim.Name = set.Namespace, template.Name+"-"+podName(set, ordinal)
	if set.Spec.Selector != nil {
		claim.Labels = labels.Merge(claim.Labels, set.Spec.Selector.MatchLabels)
	}
	return claim
}

// NewPod is the pod that the controller makes.
func NewPod(set *appsv1.StatefulSet, ordinal int, revision string) *corev1.Pod {
	template, name := set.Spec.Template.DeepCopy(), podName(set, ordinal)
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name, pod.OwnerReferences = set.Namespace, name, ControlledBy(set)
	pod.Spec.Hostname, pod.Spec.Subdomain = name, set.Spec.ServiceName
	pod.Labels = map[string]string{appsv1.StatefulSetPodNameLabel: name, appsv1.PodIndexLabel: strconv.Itoa(ordinal), appsv1.StatefulSetRevisionLabel: revision}
	maps.Copy(pod.Labels, set.Spec.Template.Labels)
	var claimed []corev1.Volume
	for i := range set.Spec.VolumeClaimTemplates {
		volume := set.Spec.VolumeClaimTemplates[i].Name
		claimed = append(claimed, ClaimVolume(volume, volume+"-"+name))
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(other corev1.Volume) bool { return other.Name == volume })
	}
	pod.Spec.Volumes = append(claimed, pod.Spec.Volumes...)
	return pod
}

func retention(set *appsv1.StatefulSet) (deletesWithSet, deletesWithPod bool) {
	const deletes = appsv1.DeletePersistentVolumeClaimRetentionPolicyType
	policy := cmp.Or(set.Spec.PersistentVolumeClaimRetentionPolicy, &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	return policy.WhenDeleted == deletes, policy.WhenScaled == deletes
}

// awaitsCollector reports whether a claim is still to go with the last pod of this ordinal.
func (c *Cluster) awaitsCollector(set *appsv1.StatefulSet, ordinal int) bool {
	pod := podName(set, ordinal)
	_, deletes := retention(set)
	return deletes && slices.ContainsFunc(set.Spec.VolumeClaimTemplates, func(template corev1.PersistentVolumeClaim) bool {
		claim := c.claim(template.Name + "-" + pod)
		return claim != nil && slices.ContainsFunc(claim.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.Kind == "Pod" && ref.Name == pod })
	})
}

// OwnClaims gives a pod's claims the owner that the set's retention policy calls for. It leaves alone those of an earlier set
// or pod of the same name, and takes none from another controller.
func (c *Cluster) OwnClaims(set *appsv1.StatefulSet, pod *corev1.Pod) {
	var wanted metav1.Object
	_, ordinal := splitOrdinal(pod.Name)
	if withSet, withPod := retention(set); withPod && ordinal >= int(*set.Spec.Replicas) {
		wanted = pod
	} else if withSet {
		wanted = set
	}
	ours := func(ref metav1.OwnerReference) bool { return ref.UID == set.UID || ref.UID == pod.UID }
	stale := func(ref metav1.OwnerReference) bool {
		return !ours(ref) && ((ref.Kind == "StatefulSet" && ref.Name == set.Name) || (ref.Kind == "Pod" && ref.Name == pod.Name))
	}
	for i := range set.Spec.VolumeClaimTemplates {
		claim := c.claim(set.Spec.VolumeClaimTemplates[i].Name + "-" + pod.Name)
		if claim == nil || slices.ContainsFunc(claim.OwnerReferences, stale) {
			continue
		}
		owner := wanted
		if controller := metav1.GetControllerOfNoCopy(claim); controller != nil && !ours(*controller) {
			owner = nil
		}
		if (owner == nil && !slices.ContainsFunc(claim.OwnerReferences, ours)) || (owner != nil && metav1.IsControlledBy(claim, owner)) {
			continue
		}
		Edit(c, claim, func(claim *corev1.PersistentVolumeClaim) {
			claim.OwnerReferences = slices.DeleteFunc(slices.Clone(claim.OwnerReferences), ours)
			switch owner {
			case set:
				claim.OwnerReferences = append(claim.OwnerReferences, ControlledBy(set)...)
			case pod:
				claim.OwnerReferences = append(claim.OwnerReferences, *metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod")))
			}
		})
	}
}
