package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// fills are the volumes of one pod that have yet to be filled from others.
type fills struct {
	// needs have only a move, and no claim.
	needs []need
	// named means that the set has a template for one of them, so that the pod cannot start without it. The needs are
	// then only those that it has a template for.
	named bool
	stall *Report
	// stale says why an upgrade would start the pod on old data. It holds up nothing else.
	stale *Report
}

// due lets a pod's other needs go first until its set is upgraded, which may be days away.
func (f fills) due(others []need) []need {
	if f.stall != nil || (!f.named && slices.ContainsFunc(others, func(n need) bool { return n.way != "" })) {
		return nil
	}
	return f.needs
}

func hasFills(policy *v1alpha1.VolumePolicy) bool {
	return slices.ContainsFunc(policy.Spec.Volumes, func(volume v1alpha1.Volume) bool { return len(volume.From) > 0 })
}

func invalidFill(volume v1alpha1.Volume, fleet []Set, templates map[string]bool) *Report {
	for i, source := range volume.From {
		if source.Volume == volume.Name {
			return Stall(v1alpha1.ReasonInvalidSpec, "Volume %s is to be filled from itself. Correct its from in spec.volumes.", volume.Name)
		}
		for _, other := range volume.From[:i] {
			if within(source.Path, other.Path) || within(other.Path, source.Path) {
				return Stall(v1alpha1.ReasonInvalidSpec, "Volume %s is to be filled at the paths %q and %q, which overlap. "+
					"Give each entry of its from a directory of its own.", volume.Name, other.Path, source.Path)
			}
		}
	}
	// Once every pod has the volume, its sources are the user's to delete.
	startsEmpty := mistyped(volume, fleet) && !slices.Contains(volume.MayStart, v1alpha1.VolumeEmpty) &&
		slices.ContainsFunc(fleet, func(set Set) bool { return set.gains(volume.Name) })
	if startsEmpty || (len(volume.From) > 0 && !templates[volume.Name] && len(absentSources(volume, fleet)) == len(volume.From)) {
		return Stall(v1alpha1.ReasonUnknownVolume,
			"Volume %s is to be filled from others, but no targeted StatefulSet has a claim of any of them. Correct its from in spec.volumes.", volume.Name)
	}
	return nil
}

// absentSources lists the sources of a volume that no pod has a claim for.
func absentSources(volume v1alpha1.Volume, fleet []Set) []string {
	var absent []string
	for _, source := range volume.From {
		if !slices.ContainsFunc(fleet, func(set Set) bool {
			return slices.ContainsFunc(set.claimOrdinals(), func(i int) bool { return set.Claims[ClaimName(source.Volume, set.podName(i))] != nil })
		}) {
			absent = append(absent, source.Volume)
		}
	}
	return absent
}

func (a assessor) fills(ordinal int) fills {
	f := fills{stall: a.losesVolume(ordinal)}
	for _, volume := range a.policy.Spec.Volumes {
		if stale := a.staleDestination(volume, a.set.podName(ordinal)); stale != nil {
			f.stale = cmp.Or(f.stale, stale)
			continue
		}
		move, stall := a.fillOf(volume, a.set.podName(ordinal))
		if f.stall = cmp.Or(f.stall, stall); move != nil {
			f.needs = append(f.needs, need{move: move})
		}
	}
	if named := pick.Where(f.needs, func(n need) bool { return a.set.hasTemplate(n.move.Volume) }); len(named) > 0 {
		f.needs, f.named = named, true
	}
	return f
}

// runsOnSources reports whether the set writes to a volume's sources, and not to the volume. Whatever was filled before is
// then out of date.
func (a assessor) runsOnSources(volume string) bool {
	return !a.set.hasTemplate(volume) &&
		slices.ContainsFunc(Override(a.policy, volume).From, func(source v1alpha1.Source) bool { return a.set.hasTemplate(source.Volume) })
}

// staleDestination finds a claim that a pod has run on and left. It may have writes that no other has, so it is not filled again.
func (a assessor) staleDestination(volume v1alpha1.Volume, pod string) *Report {
	claim := a.set.Claims[ClaimName(volume.Name, pod)]
	if claim == nil || awaitsFill(claim) || !a.runsOnSources(volume.Name) {
		return nil
	}
	took := func(source v1alpha1.Source) bool {
		return slices.Contains(a.set.newerVolumes(a.policy, source.Volume, pod), volume.Name)
	}
	if !madeForFill(claim) && filledFrom(claim).Len() == 0 && !slices.ContainsFunc(volume.From, took) {
		return nil
	}
	return Stall(v1alpha1.ReasonDataLeftBehind,
		"Do not upgrade the workload: claim %s has old data, as pod %s runs on its sources. "+
			"Delete that claim to have it filled afresh, or remove the from of volume %s.", claim.Name, pod, volume.Name)
}

func (a assessor) fillOf(volume v1alpha1.Volume, pod string) (*v1alpha1.ClaimMove, *Report) {
	move := &v1alpha1.ClaimMove{Volume: volume.Name}
	var sources []*corev1.PersistentVolumeClaim
	for _, source := range volume.From {
		if claim := a.set.Claims[ClaimName(source.Volume, pod)]; claim != nil && claim.Status.Phase != corev1.ClaimPending {
			move.From = append(move.From, v1alpha1.PinnedSource{Source: source, UID: claim.UID})
			if !slices.Contains(sources, claim) {
				sources = append(sources, claim)
			}
		}
	}
	claim := a.set.Claims[ClaimName(volume.Name, pod)]
	if claim != nil && awaitsFill(claim) && claim.Annotations[fillDoneAnnotation] != "" {
		return nil, Stall(v1alpha1.ReasonDataLeftBehind,
			"Claim %s was filled before and has lost its volume, as in a restore from a backup. Its sources have old data, so it is not filled again. "+
				"Delete it with its StatefulSet, and restore both without the claim's selector, dataSource and dataSourceRef.", claim.Name)
	}
	if a.filled(volume.Name, claim, move.From, sources) {
		return nil, nil
	}
	if stall := a.cannotFill(volume.Name, claim, sources); stall != nil {
		return nil, stall
	}
	if stall := a.unsafeToUpgrade(volume, claim, sources); stall != nil {
		return nil, stall
	}
	a.shapeFill(move, volume, claim, sources)
	return move, nil
}

// bornTogether is the most that lies between the claims which a StatefulSet makes for one pod.
const bornTogether = 2 * time.Second

// filled reports whether there is nothing to copy: it is done, or the pod never ran without the volume.
func (a assessor) filled(volume string, claim *corev1.PersistentVolumeClaim, from []v1alpha1.PinnedSource, sources []*corev1.PersistentVolumeClaim) bool {
	switch {
	case len(sources) == 0:
		return true
	case a.runsOnSources(volume), claim != nil && awaitsFill(claim):
		return false
	case pick.All(sources, func(source *corev1.PersistentVolumeClaim) bool { return filledFrom(source).Has(volume) }):
		return true
	case claim == nil:
		return false
	case wasFilled(claim, volume), mayStart(a.policy, volume, v1alpha1.VolumeStale):
		return true
	}
	return !slices.ContainsFunc(from, func(source v1alpha1.PinnedSource) bool { return !a.set.hasTemplate(source.Volume) }) &&
		!slices.ContainsFunc(sources, func(source *corev1.PersistentVolumeClaim) bool {
			return claim.CreationTimestamp.Sub(source.CreationTimestamp.Time) > bornTogether
		})
}

func (a assessor) cannotFill(volume string, claim *corev1.PersistentVolumeClaim, sources []*corev1.PersistentVolumeClaim) *Report {
	if claim != nil && !madeForFill(claim) && !a.set.hasTemplate(volume) {
		return Stall(v1alpha1.ReasonDestinationNotEmpty,
			"Claim %s exists already, and may hold data, so it is not filled. Delete it if it has nothing worth keeping, "+
				"or remove the from of volume %s.", claim.Name, volume)
	}
	if claim != nil && !madeForFill(claim) {
		return Stall(v1alpha1.ReasonDestinationNotEmpty,
			"Claim %s existed before this policy could prepare it, and may hold data, so it is not filled. Its sources are intact. "+
				"If it has nothing worth keeping, scale StatefulSet %s to 0, delete the claim, wait for the condition Prepared, and scale up. "+
				"To keep it as it is, remove the from of volume %s.", claim.Name, a.set.Name, volume)
	}
	if !mayMove(a.policy, volume) {
		return Stall(v1alpha1.ReasonMoveNotAllowed, "Volume %s is to be filled from others, which copies data. Set %s.",
			volume, AllowRemedy(a.policy, v1alpha1.AllowMove, volume))
	}
	for _, other := range append(slices.Clone(sources), claim) {
		switch {
		case other == nil:
		case other.DeletionTimestamp != nil:
			return progressing("Claim %s is being deleted.", other.Name)
		case isBlock(other):
			return blockVolume(other)
		}
	}
	return nil
}

// unsafeToUpgrade finds what has to be put right while there is still time.
func (a assessor) unsafeToUpgrade(volume v1alpha1.Volume, claim *corev1.PersistentVolumeClaim, sources []*corev1.PersistentVolumeClaim) *Report {
	if a.set.hasTemplate(volume.Name) {
		return nil
	}
	if claim != nil && (!ptr.Equal(cmp.Or(volume.StorageClassName, ClassOf(claim)), ClassOf(claim)) ||
		(volume.Size != nil && claim.Spec.Resources.Requests.Storage().Cmp(*volume.Size) > 0)) {
		return Stall(v1alpha1.ReasonInvalidSpec, "Claim %s waits to be filled with another class or a larger size than is declared now. "+
			"Delete that claim, which has no volume yet.", claim.Name)
	}
	// Stowage's own recreate keeps the claims. Any other upgrade may delete the set, and with it all that it owns.
	for _, source := range sources {
		owned := slices.ContainsFunc(source.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "StatefulSet" })
		if owned && !reshaping(a.set.StatefulSet) {
			return Stall(v1alpha1.ReasonSourceNotRetained, "Claim %s would be deleted with StatefulSet %s, before volume %s is filled from it. "+
				"Set the set's persistentVolumeClaimRetentionPolicy.whenDeleted to Retain.", source.Name, a.set.Name, volume.Name)
		}
	}
	return nil
}

// shapeFill chooses the size and class. A claim that waits already cannot be changed, so it has the last word.
func (a assessor) shapeFill(move *v1alpha1.ClaimMove, volume v1alpha1.Volume, claim *corev1.PersistentVolumeClaim, sources []*corev1.PersistentVolumeClaim) {
	var sum resource.Quantity
	for _, source := range sources {
		sum.Add(*source.Status.Capacity.Storage())
	}
	move.Size = ptr.Deref(volume.Size, sum)
	var wished *string
	added, _ := pending.Reshape(a.set.StatefulSet)
	for _, template := range slices.Concat(added, a.set.Spec.VolumeClaimTemplates) {
		if template.Name == volume.Name {
			wished = ClassOf(&template)
		}
	}
	move.StorageClassName = ptr.Deref(cmp.Or(volume.StorageClassName, wished, ClassOf(sources[0])), "")
	move.VolumeAttributesClassName = ptr.Deref(volume.VolumeAttributesClassName, "")
	if claim != nil {
		move.Size = larger(move.Size, *claim.Spec.Resources.Requests.Storage())
		move.StorageClassName, move.VolumeAttributesClassName = ptr.Deref(ClassOf(claim), ""), ptr.Deref(claim.Spec.VolumeAttributesClassName, "")
	}
}

func madeForFill(claim *corev1.PersistentVolumeClaim) bool {
	from := claim.Spec.DataSourceRef
	return from != nil && ptr.Deref(from.APIGroup, "") == v1alpha1.GroupVersion.Group
}

func awaitsFill(claim *corev1.PersistentVolumeClaim) bool {
	return madeForFill(claim) && claim.Spec.VolumeName == ""
}

// fill starts every pod's fill at once. None stops a pod before its set is upgraded.
func (r *rollout) fill(work *setWork) {
	r.annotateFills(work)
	for _, pod := range work.pods {
		if pod.awaitsUpgrade() {
			work.awaited = append(work.awaited, pod.changeReport())
		}
		due := pod.fills.due(pod.needs)
		// An uninstall must not strand a pod that cannot start without its fill.
		allowed := r.mayStart(work) || (pod.fills.named && !r.Policy.Spec.Paused && work.isFree())
		if !allowed || pod.change != nil || len(due) == 0 {
			continue
		}
		next := candidate{podWork: pod, restarts: due}
		if r.consider(&next, false); pod.waiting == nil {
			r.start(pod, v1alpha1.ExpansionOffline, due, next.retry)
		}
	}
}

// prepared reports whether the pod's fill has made its claims, and found that the data fits and can be read.
func (p *podWork) prepared() bool {
	if p.change == nil || p.change.Spec.Operation != v1alpha1.OperationFill || p.change.Status.Step.Finished() {
		return false
	}
	progress := ptr.Deref(p.change.Status.Copy, v1alpha1.CopyStatus{})
	return (progress.CaughtUp || (progress.Cold && !progress.Inspecting)) && coversAll(p.change, p.fills.needs) &&
		!slices.ContainsFunc(p.fills.needs, func(n need) bool { return p.set.Claims[ClaimName(n.move.Volume, p.name())] == nil })
}

// awaitsSource reports whether a pod is about to get a claim that it will have to be filled from. One that is new, or in
// the middle of a swap, would otherwise pass for a pod with nothing to copy.
func (w *setWork) awaitsSource(pod *podWork) bool {
	return w.set.Pods[pod.ordinal] != nil && slices.ContainsFunc(w.policy.Spec.Volumes, func(volume v1alpha1.Volume) bool {
		return !w.set.hasTemplate(volume.Name) && slices.ContainsFunc(volume.From, func(source v1alpha1.Source) bool {
			claim := w.set.Claims[ClaimName(source.Volume, pod.name())]
			return w.set.hasTemplate(source.Volume) && (claim == nil || claim.Status.Phase == corev1.ClaimPending)
		})
	})
}

func (p *podWork) awaitsUpgrade() bool { return p.prepared() && !p.fills.named }

func (r *rollout) summariseFills(works []*setWork) {
	if !hasFills(r.Policy) {
		return
	}
	for _, work := range works {
		for _, pod := range work.pods {
			if pod.fills.stale != nil {
				r.plan.Prepared = pod.fills.stale
				return
			}
			if work.obstacle != nil || pod.fills.stall != nil || work.awaitsSource(pod) || len(r.plan.Annotate) > 0 ||
				(len(pod.fills.needs) > 0 && !pod.prepared()) {
				r.plan.Prepared = &Report{
					Reason:  r.plan.Report.Reason,
					Message: fmt.Sprintf("Do not upgrade the workload yet: the new volumes of pod %s are not prepared.", pod.name()),
				}
				return
			}
		}
	}
	r.plan.Prepared = &Report{Reason: v1alpha1.ReasonPrepared, Message: "It is safe to upgrade the workload."}
	cold := func(pod *podWork) bool { return pod.prepared() && pod.change.Status.Copy.Cold }
	if slices.ContainsFunc(works, func(work *setWork) bool { return slices.ContainsFunc(work.pods, cold) }) {
		r.plan.Prepared.Message += " A source cannot be copied while its pod runs, so nothing has been copied or checked yet, and that pod will wait for the whole copy."
	}
	var absent []string
	for _, volume := range r.Policy.Spec.Volumes {
		absent = append(absent, absentSources(volume, r.Sets)...)
	}
	if len(absent) > 0 {
		r.plan.Prepared.Message += " These sources have no claims, and are left out: " + strings.Join(absent, ", ") + "."
	}
}
