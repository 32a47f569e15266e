package volume

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template/pending"
	"stowage.dev/stowage/test/argocd"
	"stowage.dev/stowage/test/crash/fault"
	"stowage.dev/stowage/test/kube"
)

type invariant string

// These hold after every write.
const (
	dataKept       invariant = "a retained or bound volume has every acknowledged write"
	wholeVolume    invariant = "no pod starts on an empty or half-copied volume"
	setKept        invariant = "a set that its owner has not deleted exists, or a journal has it"
	ownRetention   invariant = "a set has the claim retention that its owner asked for"
	notPruned      invariant = "Argo CD would prune no claim that has data, unless a user has deleted its set"
	carefulDelete  invariant = "every delete follows an uncached read, and has a UID precondition"
	rightTarget    invariant = "a delete hits only the object that was read"
	gentleStop     invariant = "Ready pods stop only by eviction, held, and within maxUnavailable"
	permitted      invariant = "nothing is done that the policy does not ask for"
	stampedVolumes invariant = "a volume is written only under a stamp, and its claimRef is never cleared"
	askedTemplates invariant = "a template is only ever set to what its owner asked for"
	oneChange      invariant = "one change at a time works on a pod"
	honestStatus   invariant = "Ready means that every claim has its size"
)

// These hold whenever nothing happens any more.
const (
	podsRun   invariant = "a pause or a deletion leaves the pods running"
	staysAway invariant = "an uninstall is not undone"
	settles   invariant = "a settled system makes no writes"
	ends      invariant = "a flow ends where an undisturbed one does, or stalls with a reason"
	tidy      invariant = "nothing is left behind"
)

// require notes a breach and lets the case go on, to show what comes of it.
func (s *site) require(which invariant, holds bool, format string, args ...any) {
	if !holds && s.broken[which] == "" {
		s.broken[which] = fmt.Sprintf(format, args...)
		s.note("!! %s", s.broken[which])
	}
}

// checkState follows everyone's writes.
func (s *site) checkState() {
	s.checkData()
	s.require(setKept, !s.user.installed || s.set() != nil || len(s.journals()) > 0, "the set is gone")
	s.checkPruning()
	working := sets.New[string]()
	for _, change := range s.changes() {
		if step := change.Status.Step; step != v1alpha1.StepPending && !step.Finished() {
			s.require(oneChange, !working.Has(change.Spec.Pod), "change %s has begun beside another", change.Name)
			working.Insert(change.Spec.Pod)
		}
	}
}

func (s *site) checkPruning() {
	var live []appsv1.StatefulSet
	if set := s.set(); set != nil {
		live = append(live, *set)
	}
	for _, claim := range s.claims() {
		pruned := argocd.Pruned(live, []corev1.PersistentVolumeClaim{*claim})
		s.require(notPruned, len(pruned) == 0 || claim.Spec.VolumeName == "" || !s.user.installed || s.user.deletedSets.Len() > 0, "claim %s is not spared", claim.Name)
	}
}

// checkWrite judges each write of the operator's that has an effect.
func (s *site) checkWrite(ctx context.Context, write fault.Write, send func(client.Object) error) error {
	o := &s.operator
	o.sent = append(o.sent, point{write.String(), s.possibleMishaps()})
	before := write.Object.DeepCopyObject().(client.Object)
	s.must(client.IgnoreNotFound(o.truth.Get(ctx, client.ObjectKeyFromObject(before), before)))
	read := write.Object.GetUID()
	if err := send(write.Object); err != nil || write.DryRun {
		return err
	}
	if deletion := write.Deletion; write.Verb == fault.Delete || write.Subresource == "eviction" {
		pinned := deletion != nil && deletion.Preconditions != nil && deletion.Preconditions.UID != nil
		s.require(carefulDelete, pinned && o.read.Has(read), "%s does not", write)
		s.require(rightTarget, before.GetUID() == read, "%s hits a successor", write)
	}
	switch before := before.(type) {
	case *corev1.Pod:
		s.checkPodWrite(write, before)
	case *corev1.PersistentVolumeClaim:
		s.checkClaimWrite(write, before)
	case *corev1.PersistentVolume:
		s.checkVolumeWrite(write, before)
	case *appsv1.StatefulSet:
		s.checkSetWrite(write)
	case *v1alpha1.VolumeChange:
		commits := !before.Status.Committed && write.Object.(*v1alpha1.VolumeChange).Status.Committed
		s.require(permitted, !commits || s.allows(v1alpha1.AllowMove), "%s commits", write)
	case *v1alpha1.VolumePolicy:
		s.checkStatus(write.Object.(*v1alpha1.VolumePolicy).Status)
	}
	return nil
}

// allows gives a reconcile that the user has overtaken the benefit of what it saw.
func (s *site) allows(level v1alpha1.Allow) bool {
	policy := s.policy()
	return s.operator.overtaken || (policy != nil && !policy.Spec.Paused && policy.Spec.Allow.Includes(level))
}

func (s *site) checkPodWrite(write fault.Write, before *corev1.Pod) {
	s.require(gentleStop, write.Verb != fault.Delete || isMover(before), "%s is no eviction", write)
	if write.Subresource != "eviction" {
		return
	}
	s.operator.evictions++
	s.require(permitted, s.allows(v1alpha1.AllowRestart), "%s", write)
	s.require(gentleStop, model.HeldBy(before) != "", "pod %s is evicted without a hold", before.Name)
	for ordinal := range int(*s.user.manifest.Spec.Replicas) {
		other := podName(ordinal)
		s.require(gentleStop, other == before.Name || kube.Ready(s.pod(other)) || !kube.Ready(before) || s.operator.overtaken,
			"pod %s is evicted while %s is down", before.Name, other)
	}
}

func (s *site) checkClaimWrite(write fault.Write, before *corev1.PersistentVolumeClaim) {
	after := write.Object.(*corev1.PersistentVolumeClaim)
	s.require(permitted, write.Verb != fault.Delete || s.flow.allow.Includes(v1alpha1.AllowMove), "%s below allow: Move", write)
	if write.Verb != fault.Patch {
		return
	}
	if before.Annotations[resizerAnnotation] != after.Annotations[resizerAnnotation] {
		s.backingOff.Delete(after.Name)
	}
	if !kube.Request(after).Equal(*kube.Request(before)) && !s.operator.overtaken {
		declared, _ := s.user.declaredFor(statefulset.Origins(after.Name)[0].Volume)
		s.require(permitted, s.allows(v1alpha1.AllowOnline) && kube.Request(after).Cmp(*kube.Request(before)) > 0 && kube.Request(after).Cmp(declared) <= 0,
			"claim %s goes from %s to %s, and %s is declared", after.Name, kube.Request(before), kube.Request(after), &declared)
	}
}

func (s *site) checkVolumeWrite(write fault.Write, before *corev1.PersistentVolume) {
	after := write.Object.(*corev1.PersistentVolume)
	ref := after.Spec.ClaimRef
	s.require(stampedVolumes, write.Verb == fault.Patch && ref != nil && ref.Namespace == s.namespace && ref.Name != "", "%s frees it", write)
	stamps := after.Annotations[v1alpha1.StampAnnotation] != "" && (s.kube.ClaimOf(before) != nil || s.operator.overtaken)
	s.require(stampedVolumes, stamps || before.Annotations[v1alpha1.StampAnnotation] != "", "%s has no stamp", write)
}

func (s *site) checkSetWrite(write fault.Write) {
	s.require(ownRetention, write.Verb == fault.Delete || deletesClaims(write.Object.(*appsv1.StatefulSet)) == deletesClaims(s.user.applied), "%s changes it", write)
	if write.Verb != fault.Create {
		return
	}
	// Nothing can see an uninstall between the last look and the create, so the user has to repeat that one.
	if s.operator.overtaken && !s.user.installed {
		s.user.next = append([]func() bool{s.deleteSet}, s.user.next...)
	}
	made, asked := describeSpec(write.Object.(*appsv1.StatefulSet)), describeSpec(s.user.applied)
	if edited := write.Object.(*appsv1.StatefulSet).DeepCopy(); pending.CarryOut(edited) == nil {
		made = describeSpec(edited) // A set may come back as it was, with its edit pending.
	}
	s.require(askedTemplates, made == asked, "the set is made with %s, and not %s", made, asked)
}

// checkStatus spares a status that rests on what a cache has yet to learn.
func (s *site) checkStatus(status v1alpha1.VolumePolicyStatus) {
	if !meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady) || s.operator.overtaken || s.operator.cache.Stopped() {
		return
	}
	for ordinal := range int(*s.user.applied.Spec.Replicas) {
		for _, template := range s.user.applied.Spec.VolumeClaimTemplates {
			name := statefulset.ClaimName(template.Name, podName(ordinal))
			size, class := s.user.declaredFor(template.Name)
			claim := s.claim(name)
			s.require(honestStatus, claim != nil && claim.Status.Capacity.Storage().Cmp(size) >= 0 && *claim.Spec.StorageClassName == class,
				"the policy is Ready, and claim %s does not have %s of class %s", name, &size, class)
		}
	}
}
