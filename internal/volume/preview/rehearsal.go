package preview

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// rehearsal is a copy of the cluster in which it plays Kubernetes and the changes. It makes none of the policy's choices.
type rehearsal struct {
	Input
	// selected are the claims of a claimSelector, by name.
	selected map[string]*corev1.PersistentVolumeClaim
	// places are those in Sets, and neighbours those of the cluster, by name. users and usage are by the name of a claim.
	places     map[string]int
	neighbours map[string]*corev1.Pod
	users      map[string][]corev1.Pod
	usage      map[string]*v1alpha1.Usage

	// crowd is what Crowd gave, with the pods that have gone elsewhere since.
	crowd *placement.Cluster

	preview Preview
	round   int
	// waited means that time has passed since the last step.
	waited bool
}

func rehearse(state Input) *rehearsal {
	r := &rehearsal{
		Input: state, selected: map[string]*corev1.PersistentVolumeClaim{}, places: map[string]int{},
		neighbours: map[string]*corev1.Pod{}, users: map[string][]corev1.Pod{}, usage: map[string]*v1alpha1.Usage{},
	}
	for i := range state.Neighbours {
		pod := &state.Neighbours[i]
		r.neighbours[pod.Name] = pod
		for _, claim := range eviction.ClaimNames(pod) {
			r.users[claim] = append(r.users[claim], *pod)
		}
	}
	r.Policy, r.QuietPeriod = state.Policy.DeepCopy(), 0
	for i, row := range r.Policy.Status.Claims {
		r.usage[row.Name] = row.Usage
		r.Policy.Status.Claims[i].Reason = "" // With no statistics to say otherwise, LimitReached would stand for ever.
	}
	r.Sets, r.Selection.Claims = slices.Clone(state.Sets), slices.Clone(state.Selection.Claims)
	r.Selection.Changes = (&v1alpha1.VolumeChangeList{Items: state.Selection.Changes}).DeepCopy().Items
	r.Quotas = (&corev1.ResourceQuotaList{Items: state.Quotas}).DeepCopy().Items
	for i, set := range r.Sets {
		r.Sets[i], r.places[set.Name] = set.Clone(), i
	}
	if state.Deployment != nil {
		r.Deployment = state.Deployment.Clone()
	}
	for i := range r.Selection.Claims {
		claim := r.Selection.Claims[i].Claim.DeepCopy()
		r.Selection.Claims[i].Claim, r.selected[claim.Name] = claim, claim
	}
	return r
}

func (r *rehearsal) set(name string) *statefulset.Set { return &r.Sets[r.places[name]] }

type claimsByName = map[string]*corev1.PersistentVolumeClaim

// recordsOf returns the claims and the changes of a change's target.
func (r *rehearsal) recordsOf(change *v1alpha1.VolumeChange) (claimsByName, *[]v1alpha1.VolumeChange) {
	if r.Policy.Spec.Target.ClaimSelector != nil {
		return r.selected, &r.Selection.Changes
	}
	if r.Deployment != nil {
		return r.Deployment.Claims, &r.Deployment.Changes
	}
	set := r.set(change.Spec.StatefulSet)
	return set.Claims, &set.Changes
}

// podOf is the pod that a change would stop, if it has one.
func (r *rehearsal) podOf(spec *v1alpha1.VolumeChangeSpec) *corev1.Pod {
	if r.Deployment != nil {
		return r.Deployment.Pod()
	}
	return r.set(spec.StatefulSet).Pod(spec.Pod)
}

// claims are those of every target.
func (r *rehearsal) claims() claimsByName {
	claims := maps.Clone(r.selected)
	if r.Deployment != nil {
		maps.Copy(claims, r.Deployment.Claims)
	}
	for _, set := range r.Sets {
		maps.Copy(claims, set.Claims)
	}
	return claims
}

func (r *rehearsal) add(step Step) {
	step.Round = r.round + 1
	r.preview.Steps = append(r.preview.Steps, step)
}

// endRound reports whether the round had a step.
func (r *rehearsal) endRound() bool {
	steps := r.preview.Steps
	if len(steps) == 0 || steps[len(steps)-1].Round <= r.round {
		return false
	}
	r.round, r.waited = r.round+1, false
	return true
}

// finishUnderWay ends the changes that have begun, as cancelled if the policy no longer wants them.
func (r *rehearsal) finishUnderWay() {
	for _, t := range r.Targets() {
		for i := range t.Changes {
			vc := &t.Changes[i]
			switch {
			case vc.Status.Step.Finished():
			case change.WillFinish(step.State{Now: r.Now, Change: vc, Policy: r.Policy, Target: t, Classes: r.Classes}):
				if said := report.Of(vc.Status.Conditions); said.Stalled {
					r.preview.block(&said)
				}
				r.finish(vc, r.journeyOf(vc), true)
			default:
				vc.Status.Step = v1alpha1.StepCancelled
			}
			vc.Finalizers = nil
		}
	}
	r.endRound()
}

// carryOut reports whether the plan had anything to do.
func (r *rehearsal) carryOut(next plan.Plan) bool {
	for _, kept := range next.Release {
		if !slices.Contains(r.preview.Expired, kept.Name) {
			r.preview.Expired = append(r.preview.Expired, kept.Name)
		}
	}
	for _, change := range next.Create {
		claims, changes := r.recordsOf(change)
		way := r.journeyOf(change)
		r.check(claims, change, way)
		r.finish(change, way, false)
		change.Finalizers = nil
		*changes = append(*changes, *change)
	}
	rows := map[string]*v1alpha1.ClaimStatus{}
	for i := range next.Claims {
		rows[next.Claims[i].Name] = &next.Claims[i]
	}
	inPlace := func(claim *corev1.PersistentVolumeClaim) Step {
		row := rows[claim.Name]
		return Step{Way: WayInPlace, Pod: row.Pod, Volume: row.Volume, Claim: row.Name}
	}
	for _, request := range next.Request {
		// An automatic growth that goes ahead of a larger change has just been played as part of it.
		if request.Claim.Status.Capacity.Storage().Cmp(request.Size) < 0 {
			r.preview.block(r.chargeGrowth(request))
			r.grow(inPlace(request.Claim), request.Claim, request.Size)
		}
	}
	for _, request := range next.Modify {
		step := inPlace(request.Claim)
		step.VolumeAttributesClassName = request.Class
		r.add(step)
		statefulset.GiveAttributes(request.Claim, request.Class)
	}
	for _, set := range next.Recreate {
		step := Step{Way: WayRecreate, StatefulSet: set.Name, Reshapes: statefulset.RecreateRestarts(set), Fields: statefulset.ChangedFields(set)}
		pod := set.Spec.Template
		if err := pending.CarryOut(set); err != nil {
			r.preview.block(report.Stall(v1alpha1.ReasonRecreateFailed, "StatefulSet %s cannot get its new claim templates: %s. Revert the edit of its volumeClaimTemplates.", set.Name, report.Quote(err)))
			continue
		}
		statefulset.StageUpdate(set, pod)
		r.add(step)
	}
	return r.endRound()
}

func (r *rehearsal) finish(change *v1alpha1.VolumeChange, way *journey, underWay bool) {
	spec := change.Spec
	claims, _ := r.recordsOf(change)
	step := Step{Way: WayInPlace, UnderWay: underWay, StatefulSet: spec.StatefulSet, Pod: spec.Pod}
	if spec.Expansion == v1alpha1.ExpansionOffline {
		step.Way = WayRestart
	}
	if spec.Operation == v1alpha1.OperationReplace {
		r.add(step)
	}
	moved := step
	moved.Downtime = r.downtimeOf(claims, change)
	if way != nil {
		moved.Leaves, moved.Arrives = way.from, way.to
	}
	for _, move := range spec.Moves {
		r.move(claims, &spec, moved, move)
	}
	for _, pin := range spec.Claims {
		if claim := claims[spec.ClaimName(pin.Volume)]; claim != nil {
			step.Volume = pin.Volume
			r.grow(step, claim, pin.Size)
		}
	}
	if spec.Expansion == v1alpha1.ExpansionOffline && r.Deployment == nil {
		r.set(spec.StatefulSet).Restart(r.Policy, spec.Pod)
	}
	if way != nil {
		r.arrive(change, way)
	}
	change.Status = v1alpha1.VolumeChangeStatus{Step: v1alpha1.StepSucceeded}
}

func (r *rehearsal) grow(step Step, claim *corev1.PersistentVolumeClaim, size resource.Quantity) {
	step.Claim, step.From, step.To = claim.Name, claim.Status.Capacity.Storage(), &size
	r.add(step)
	statefulset.Bind(claim, size)
}

func (r *rehearsal) move(claims claimsByName, spec *v1alpha1.VolumeChangeSpec, step Step, move v1alpha1.ClaimMove) {
	step.Volume, step.Claim, step.To = move.Volume, spec.ClaimName(move.Volume), &move.Size
	claim := statefulset.Set{Claims: claims}.EnsureClaim(step.Claim, move.Size)
	if model.ClassName(claim) != move.StorageClassName {
		step.StorageClassName = move.StorageClassName
	}
	if step.AccessModes = move.AccessModes; len(move.AccessModes) > 0 {
		claim.Spec.AccessModes = move.AccessModes
	}
	switch {
	case move.Restore != nil:
		step.Way, step.From = WayRollback, claim.Status.Capacity.Storage()
		r.restore(spec, claim, move)
	case len(move.From) > 0:
		sources := sourcesOf(claims, spec, move)
		step.Way, step.Copy = WayFill, r.copyOf(sources...)
		for _, source := range sources {
			model.MarkFilled(source, move.Volume)
		}
		claim.Spec.DataSourceRef = nil
	default:
		step.Way, step.From, step.Copy = WayMove, claim.Status.Capacity.Storage(), r.copyOf(claim)
		maps.DeleteFunc(claim.Annotations, func(key, _ string) bool { return slices.Contains(model.BindingAnnotations, key) })
	}
	r.add(step)
	delete(claim.Annotations, corev1.BetaStorageClassAnnotation)
	delete(claim.Annotations, v1alpha1.PendingEditAnnotation)
	claim.UID, claim.DeletionTimestamp, claim.Spec.StorageClassName = claim.UID+"-moved", nil, &move.StorageClassName
	statefulset.Bind(claim, move.Size)
	statefulset.GiveAttributes(claim, move.VolumeAttributesClassName)
}

func sourcesOf(claims claimsByName, spec *v1alpha1.VolumeChangeSpec, fill v1alpha1.ClaimMove) []*corev1.PersistentVolumeClaim {
	var sources []*corev1.PersistentVolumeClaim
	for _, source := range fill.From {
		if claim := claims[spec.ClaimName(source.Volume)]; claim != nil && !slices.Contains(sources, claim) {
			sources = append(sources, claim)
		}
	}
	return sources
}

func (r *rehearsal) restore(spec *v1alpha1.VolumeChangeSpec, claim *corev1.PersistentVolumeClaim, move v1alpha1.ClaimMove) {
	all, volumes := r.keptAndDeclared(spec)
	if kept := pick.First(*all, func(kept *corev1.PersistentVolumeClaim) bool { return kept.Name == move.Restore.Name }); kept != nil {
		claim.Spec.VolumeName, claim.Spec.AccessModes = kept.Spec.VolumeName, kept.Spec.AccessModes
	}
	delete(claim.Annotations, v1alpha1.LeaveAnnotation)
	// Not in place, as the targets of earlier decisions share the slice.
	*all = pick.Where(*all, func(kept *corev1.PersistentVolumeClaim) bool { return kept.Name != move.Restore.Name })
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.RestoredAnnotation, move.Restore.Name)
	delete(claim.Annotations, v1alpha1.AutoGrowAnnotation)
	for _, volume := range volumes {
		if volume.Name == move.Volume {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.RolledBackAnnotation, model.Declaration(volume.DeclaredFor(claim), volume.Class))
		}
	}
}

func (r *rehearsal) keptAndDeclared(spec *v1alpha1.VolumeChangeSpec) (*[]*corev1.PersistentVolumeClaim, []model.Volume) {
	if r.Deployment != nil {
		return &r.Deployment.Kept, r.Deployment.Target(r.Policy).Volumes
	}
	set := r.set(spec.StatefulSet)
	volumes, _ := statefulset.Declared(r.Policy, set.StatefulSet) // The policy stalls on an error.
	return &set.Kept, volumes
}

// letTimePass ends what ends by itself: a start, a rollout, a claim's request. It reports whether that is worth a try.
func (r *rehearsal) letTimePass(report report.Report) bool {
	if report.Stalled || r.waited {
		return false
	}
	for _, set := range r.Sets {
		set.Settle(r.Policy, r.Now)
	}
	for _, claim := range r.claims() {
		request := *claim.Spec.Resources.Requests.Storage()
		if claim.Status.Phase != corev1.ClaimLost && !model.AwaitsFill(claim) && request.Cmp(*claim.Status.Capacity.Storage()) > 0 {
			statefulset.Bind(claim, request)
		}
		claim.Status.CurrentVolumeAttributesClassName = claim.Spec.VolumeAttributesClassName
	}
	r.Now, r.waited = r.Now.Add(time.Hour), true
	return true
}
