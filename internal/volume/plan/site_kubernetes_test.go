package plan_test

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/moverpod"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// This file models Kubernetes for a site. Each part takes one small step per object and call.

const (
	protection   = "kubernetes.io/pvc-protection"
	selectedNode = "volume.kubernetes.io/selected-node"
	stranger     = "stranger"
)

func (s *site) kubernetes() []func() {
	return []func(){s.runSet, s.collectGarbage, s.syncClaims, s.syncVolumes, s.protectClaims, s.schedule, s.runPods, s.collectPods}
}

func claimNames(pod *corev1.Pod) []string {
	var names []string
	for _, volume := range pod.Spec.Volumes {
		names = append(names, volume.PersistentVolumeClaim.ClaimName)
	}
	return names
}

func mounting(name, claim string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}
}

func ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func ownedBy(kind string, owner metav1.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{{Kind: kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true)}}
}

// The API server.

func (s *site) addClaim(claim *corev1.PersistentVolumeClaim) {
	born := s.meta(claim.Name)
	claim.Namespace, claim.UID, claim.CreationTimestamp, claim.Finalizers = born.Namespace, born.UID, born.CreationTimestamp, append(claim.Finalizers, protection)
	claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}
	s.claims[claim.Name] = claim
}

func (s *site) addPod(pod *corev1.Pod) {
	born := s.meta(pod.Name)
	pod.Namespace, pod.UID, pod.CreationTimestamp, pod.Status.Phase = born.Namespace, born.UID, born.CreationTimestamp, corev1.PodPending
	s.pods[pod.Name] = pod
}

func (s *site) markDeleted(object metav1.Object) {
	if object.GetDeletionTimestamp() == nil {
		object.SetDeletionTimestamp(new(metav1.NewTime(s.now)))
		s.ticks++
	}
	s.purge()
}

func (s *site) deleteClaim(claim *corev1.PersistentVolumeClaim) { s.markDeleted(claim) }

func (s *site) deletePod(pod *corev1.Pod, grace time.Duration) {
	if pod.Spec.NodeName == "" || ended(pod) {
		grace = 0
	}
	if seconds := int64(grace.Seconds()); pod.DeletionTimestamp == nil || seconds < *pod.DeletionGracePeriodSeconds {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.NewTime(s.now.Add(grace))), &seconds
		s.ticks++
	}
	s.purge()
}

func purge[T metav1.Object](objects map[string]T) {
	for name, object := range objects {
		if grace := object.GetDeletionGracePeriodSeconds(); object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0 && (grace == nil || *grace == 0) {
			delete(objects, name)
		}
	}
}

func (s *site) purge() {
	purge(s.pods)
	purge(s.claims)
	purge(s.changes)
}

// The StatefulSet controller.

func (s *site) runSet() {
	if s.set == nil {
		return
	}
	replicas, ordered := int(*s.set.Spec.Replicas), s.set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
	for _, pod := range s.pods {
		if isMember(pod) && len(pod.OwnerReferences) == 0 && pod.DeletionTimestamp == nil {
			pod.OwnerReferences = ownedBy("StatefulSet", s.set)
		}
	}
	for ordinal := range replicas {
		if pod := s.runReplica(fmt.Sprint("db-", ordinal)); pod == nil || (ordered && !ready(pod)) {
			return
		}
	}
	for _, pod := range sortedValues(s.pods) {
		if _, ordinal, _ := model.SplitNumber(pod.Name); isMember(pod) && ordinal >= replicas {
			s.ownClaims(pod, ownedBy("Pod", pod))
			s.deletePod(pod, 30*time.Second)
		}
	}
}

// runReplica returns nil if the controller gets no further than this pod.
func (s *site) runReplica(name string) *corev1.Pod {
	templates := s.set.Spec.VolumeClaimTemplates
	pod := s.pods[name]
	if pod == nil {
		pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: ownedBy("StatefulSet", s.set)}, Spec: *s.set.Spec.Template.Spec.DeepCopy()}
		for _, template := range templates {
			if claim := s.claims[statefulset.ClaimName(template.Name, name)]; claim != nil && (claim.DeletionTimestamp != nil || s.orphaned(claim)) {
				return nil
			}
			pod.Spec.Volumes = append(pod.Spec.Volumes, mounting(template.Name, statefulset.ClaimName(template.Name, name)))
		}
		s.addPod(pod)
	}
	if !metav1.IsControlledBy(pod, s.set) {
		return nil
	}
	if ended(pod) {
		s.deletePod(pod, 0)
		return pod
	}
	lacks := len(pod.Spec.Volumes) < len(templates)
	// Missing claims are made for any pod that is Pending, even one that is being deleted.
	for _, template := range templates {
		if claim := statefulset.ClaimName(template.Name, name); s.claims[claim] == nil && (lacks || pod.Status.Phase == corev1.PodPending) {
			s.require(model.HeldBy(pod) == "" || s.forfeited.Has(name) || s.forged, "the set makes claim %s from its template, though its pod is held", claim)
			s.addClaim(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: claim}, Spec: *template.Spec.DeepCopy()})
		}
	}
	if s.ownClaims(pod, ownedBy("StatefulSet", s.set)); lacks {
		return nil
	}
	return pod
}

func (s *site) ownClaims(pod *corev1.Pod, owners []metav1.OwnerReference) {
	for _, name := range claimNames(pod) {
		if claim := s.claims[name]; claim != nil && s.set.Spec.PersistentVolumeClaimRetentionPolicy.WhenScaled == "Delete" && !s.orphaned(claim) {
			claim.OwnerReferences = slices.Clone(owners)
		}
	}
}

// The garbage collectors.

func (s *site) exists(ref metav1.OwnerReference) bool {
	is := func(uid types.UID) bool { return uid == ref.UID }
	switch ref.Kind {
	case "StatefulSet":
		return s.set != nil && is(s.set.UID)
	case "VolumePolicy":
		return s.policy != nil && is(s.policy.UID)
	case "VolumeChange":
		return s.changes[ref.Name] != nil && is(s.changes[ref.Name].UID)
	default:
		return s.pods[ref.Name] != nil && is(s.pods[ref.Name].UID)
	}
}

func (s *site) orphaned(object metav1.Object) bool {
	return len(object.GetOwnerReferences()) > 0 && !slices.ContainsFunc(object.GetOwnerReferences(), s.exists)
}

func (s *site) collectGarbage() {
	for _, pod := range s.pods {
		if s.orphaned(pod) {
			s.deletePod(pod, 30*time.Second)
		}
	}
	for _, change := range s.changes {
		if s.orphaned(change) {
			s.markDeleted(change)
		}
	}
	for _, claim := range s.claims {
		if s.orphaned(claim) && claim.DeletionTimestamp == nil {
			s.forfeit(claim)
		}
	}
}

// collectPods fails the pods that were deleted before they got a node.
func (s *site) collectPods() {
	for _, pod := range s.pods {
		if pod.DeletionTimestamp != nil && pod.Spec.NodeName == "" && !ended(pod) && s.now.Sub(pod.DeletionTimestamp.Time) >= collectorPeriod {
			pod.Status.Phase = corev1.PodFailed
			s.ticks++
		}
	}
}

const collectorPeriod = 20 * time.Second

// protectClaims counts every pod that has a node, dead or alive.
func (s *site) protectClaims() {
	for _, claim := range s.claims {
		if claim.DeletionTimestamp != nil && slices.Contains(claim.Finalizers, protection) && len(s.scheduledOn(claim.Name)) == 0 {
			claim.Finalizers = slices.DeleteFunc(claim.Finalizers, func(name string) bool { return name == protection })
			s.ticks++
		}
	}
	s.purge()
}

func (s *site) scheduledOn(claim string) []*corev1.Pod {
	return slices.DeleteFunc(sortedValues(s.pods), func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == "" || !slices.Contains(claimNames(pod), claim)
	})
}

// The volume controller and the provisioner.

func reservedFor(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	ref := volume.Spec.ClaimRef
	return ref != nil && ref.Namespace == claim.Namespace && ref.Name == claim.Name && (ref.UID == "" || ref.UID == claim.UID)
}

func (s *site) syncClaims() {
	for _, claim := range sortedValues(s.claims) {
		volume := s.volumes[claim.Spec.VolumeName]
		if claim.Spec.VolumeName == "" {
			volume = s.findOrProvision(claim)
		}
		was := claim.Status.Phase
		switch {
		case was != corev1.ClaimPending && (volume == nil || refOf(volume).UID != claim.UID):
			claim.Status.Phase = corev1.ClaimLost
		case volume == nil || !reservedFor(volume, claim):
		case volume.Spec.ClaimRef.UID == "":
			volume.Spec.ClaimRef.UID, volume.Status.Phase = claim.UID, corev1.VolumeBound
			s.ticks++
		default:
			claim.Spec.VolumeName, claim.Status.Phase, claim.Status.Capacity = volume.Name, corev1.ClaimBound, volume.Spec.Capacity
			volume.Status.Phase = corev1.VolumeBound
		}
		if claim.Status.Phase != was {
			s.ticks++
		}
	}
}

func (s *site) findOrProvision(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	for _, volume := range sortedValues(s.volumes) {
		if reservedFor(volume, claim) && volume.Spec.Capacity.Storage().Cmp(*request(claim)) >= 0 {
			return volume
		}
	}
	if claim.Spec.DataSourceRef != nil || claim.DeletionTimestamp != nil || (*claim.Spec.StorageClassName == lazy && claim.Annotations[selectedNode] == "") {
		return nil
	}
	if spare := s.volumes[spare]; spare != nil && spare.Spec.ClaimRef == nil && spare.Spec.StorageClassName == *claim.Spec.StorageClassName &&
		claim.Annotations[v1alpha1.ChangeAnnotation] != "" && claim.Spec.Selector == nil {
		spare.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
		metav1.SetMetaDataAnnotation(&spare.ObjectMeta, "pv.kubernetes.io/bound-by-controller", "yes")
		s.ticks++
		return nil
	}
	volume := &corev1.PersistentVolume{ObjectMeta: s.meta("pv-" + string(claim.UID)), Spec: corev1.PersistentVolumeSpec{
		Capacity: claim.Spec.Resources.Requests.DeepCopy(), AccessModes: claim.Spec.AccessModes, StorageClassName: *claim.Spec.StorageClassName,
		PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
		ClaimRef:                      &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
	}}
	volume.Namespace, volume.Annotations = "", map[string]string{"pv.kubernetes.io/provisioned-by": "model"}
	s.volumes[volume.Name], s.disks[volume.Name] = volume, map[string]int{}
	return nil
}

func (s *site) syncVolumes() {
	for name, volume := range s.volumes {
		ref := refOf(volume)
		switch claim := s.claims[ref.Name]; {
		case name == foreign:
		case volume.Status.Phase == corev1.VolumeReleased && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete &&
			!s.mounted(name): // A provisioner goes by the phase alone.
			s.reclaim(name)
		case ref.UID == "":
			if volume.Status.Phase != corev1.VolumeAvailable {
				volume.Status.Phase = corev1.VolumeAvailable
				s.ticks++
			}
		case claim != nil && claim.UID == ref.UID && (claim.Spec.VolumeName == "" || claim.Spec.VolumeName == name):
			volume.Status.Phase = corev1.VolumeBound
		case volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete && !s.mounted(name):
			s.reclaim(name)
		default:
			volume.Status.Phase = corev1.VolumeReleased
		}
	}
}

func (s *site) reclaim(volume string) {
	delete(s.volumes, volume)
	delete(s.disks, volume)
	s.ticks++
}

func refOf(volume *corev1.PersistentVolume) corev1.ObjectReference {
	return ptr.Deref(volume.Spec.ClaimRef, corev1.ObjectReference{})
}

func (s *site) mounted(volume string) bool {
	for _, mounts := range s.mounts {
		if slices.Contains(sortedValues(mounts), volume) {
			return true
		}
	}
	return false
}

// The scheduler and the kubelet.

func (s *site) schedule() {
	for _, pod := range sortedValues(s.pods) {
		if pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil || (s.unschedulable && isMember(pod)) || (s.cordoned && isMover(pod)) {
			continue
		}
		fits := true
		for _, name := range claimNames(pod) {
			claim := s.claims[name]
			if claim == nil || claim.DeletionTimestamp != nil {
				fits = false
				continue
			}
			if claim.Status.Phase == corev1.ClaimPending {
				metav1.SetMetaDataAnnotation(&claim.ObjectMeta, selectedNode, "node")
			}
			taken := slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) &&
				slices.ContainsFunc(s.scheduledOn(name), func(other *corev1.Pod) bool { return !ended(other) })
			fits = fits && claim.Status.Phase == corev1.ClaimBound && !taken
		}
		if fits {
			pod.Spec.NodeName = "node"
			s.ticks++
		}
	}
}

func (s *site) runPods() {
	for _, pod := range sortedValues(s.pods) {
		switch {
		case pod.Spec.NodeName == "":
		case pod.DeletionTimestamp != nil:
			s.stop(pod)
		case pod.Status.Phase == corev1.PodPending:
			s.start(pod)
		case ended(pod):
		case moverpod.Inspects(pod):
			s.runInspector(pod)
		case isMover(pod):
			s.runMover(pod)
		default:
			s.write(pod)
			s.setReady(pod)
		}
	}
}

// start mounts a claim only if its volume names it by UID.
func (s *site) start(pod *corev1.Pod) {
	mounts := map[string]string{}
	for _, name := range claimNames(pod) {
		claim := s.claims[name]
		if claim == nil || claim.DeletionTimestamp != nil || claim.Status.Phase != corev1.ClaimBound {
			return
		}
		volume := s.volumes[claim.Spec.VolumeName]
		if volume == nil || refOf(volume).UID != claim.UID {
			return
		}
		mounts[name] = volume.Name
	}
	if !s.publish(pod, mounts) {
		return
	}
	s.mounts[pod.UID], pod.Status.Phase = mounts, corev1.PodRunning
	s.ticks++
	if isMover(pod) {
		s.copyPass(pod, false)
		return
	}
	if s.write(pod); isMember(pod) {
		s.forfeited.Delete(pod.Name)
	}
}

func (s *site) stop(pod *corev1.Pod) {
	switch {
	case ended(pod):
		s.deletePod(pod, 0)
		return
	case pod.Status.Phase == corev1.PodPending || moverpod.Inspects(pod):
		s.end(pod, 137, "")
	case isMover(pod):
		s.finishMover(pod)
	default:
		s.write(pod)
		s.end(pod, 0, "")
	}
	s.ticks++
}

func (s *site) end(pod *corev1.Pod, code int32, message string) {
	if pod.Status.Phase, pod.Status.Conditions = corev1.PodSucceeded, nil; code != 0 {
		pod.Status.Phase = corev1.PodFailed
	}
	state := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Message: message, FinishedAt: metav1.NewTime(s.now)}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: moverpod.Container, State: state}}
	delete(s.mounts, pod.UID)
	s.ticks++
}

func (s *site) setReady(pod *corev1.Pod) {
	if !ready(pod) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(s.now)}}
		s.ticks++
	}
}

func (s *site) unhold(pod *corev1.Pod) {
	pod.Finalizers = nil
	delete(pod.Annotations, v1alpha1.HeldByAnnotation)
	s.purge()
}
