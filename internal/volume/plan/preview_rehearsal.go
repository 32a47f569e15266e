package plan

import (
	"maps"
	"reflect"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// maxRehearsedReplicas bounds the pods that a rehearsal makes up, as replicas may be any number.
const maxRehearsedReplicas = 10000

// rehearsal is a copy of a world in which it plays Kubernetes and the changes. It makes none of the policy's choices.
type rehearsal struct {
	PreviewState
	// claims are those of all the sets, and the selected ones.
	claims map[string]*corev1.PersistentVolumeClaim
	// places are those in Sets, and neighbours those of the world, by name. users and usage are by the name of a claim.
	places     map[string]int
	neighbours map[string]*corev1.Pod
	users      map[string][]corev1.Pod
	usage      map[string]*v1alpha1.Usage

	preview Preview
	round   int
	// waited means that time has passed since the last step.
	waited bool
}

func rehearse(world PreviewState) *rehearsal {
	r := &rehearsal{
		PreviewState: world, claims: map[string]*corev1.PersistentVolumeClaim{}, places: map[string]int{},
		neighbours: map[string]*corev1.Pod{}, users: map[string][]corev1.Pod{}, usage: map[string]*v1alpha1.Usage{},
	}
	for i := range world.Neighbours {
		pod := &world.Neighbours[i]
		r.neighbours[pod.Name] = pod
		for _, claim := range eviction.ClaimNames(pod) {
			r.users[claim] = append(r.users[claim], *pod)
		}
	}
	r.Policy, r.QuietPeriod = world.Policy.DeepCopy(), 0
	for i, row := range r.Policy.Status.Claims {
		r.usage[row.Name] = row.Usage
		r.Policy.Status.Claims[i].Reason = "" // With no statistics to say otherwise, LimitReached would stand for ever.
	}
	r.Sets, r.Selected = slices.Clone(world.Sets), slices.Clone(world.Selected)
	r.Quotas = (&corev1.ResourceQuotaList{Items: world.Quotas}).DeepCopy().Items
	for i := range r.Sets {
		set := &r.Sets[i]
		r.places[set.Name] = i
		set.StatefulSet, set.Kept = set.DeepCopy(), slices.Clone(set.Kept)
		set.Changes = (&v1alpha1.VolumeChangeList{Items: set.Changes}).DeepCopy().Items
		set.Pods, set.Claims = deepCopies(set.Pods), deepCopies(set.Claims)
		maps.Copy(r.claims, set.Claims)
	}
	for i := range r.Selected {
		claim := r.Selected[i].Claim.DeepCopy()
		r.Selected[i].Claim, r.claims[claim.Name] = claim, claim
	}
	return r
}

func deepCopies[K comparable, V interface{ DeepCopy() V }](objects map[K]V) map[K]V {
	copies := make(map[K]V, len(objects))
	for key, object := range objects {
		copies[key] = object.DeepCopy()
	}
	return copies
}

func (r *rehearsal) set(name string) *Set { return &r.Sets[r.places[name]] }

func (r *rehearsal) add(step PreviewStep) {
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
	for i := range r.Sets {
		set := &r.Sets[i]
		for j := range set.Changes {
			change := &set.Changes[j]
			switch {
			case change.Status.Step.Finished():
			case r.goesOn(set, change):
				if report := ReportOf(change.Status.Conditions); report.Stalled {
					r.preview.block(&report)
				}
				r.finish(set, change, true)
			default:
				change.Status.Step = v1alpha1.StepCancelled
			}
			change.Finalizers = nil
		}
	}
	r.endRound()
}

func (r *rehearsal) goesOn(set *Set, change *v1alpha1.VolumeChange) bool {
	if change.Status.Committed {
		return true
	}
	c := &changing{ChangeState: ChangeState{Now: r.Now, Change: change, Policy: r.Policy, Set: set, Classes: r.Classes}}
	if disallowed(r.Policy, change) != "" {
		return false
	}
	return change.DeletionTimestamp == nil && c.load() == "" && (!MayEvict(change) || c.stillDue())
}

// carryOut reports whether the plan had anything to do.
func (r *rehearsal) carryOut(next PolicyPlan) bool {
	for _, kept := range next.Release {
		if !slices.Contains(r.preview.Expired, kept.Name) {
			r.preview.Expired = append(r.preview.Expired, kept.Name)
		}
	}
	for _, change := range next.Create {
		set := r.set(change.Spec.StatefulSet)
		r.check(set, change)
		r.finish(set, change, false)
		change.Finalizers = nil
		set.Changes = append(set.Changes, *change)
	}
	rows := map[string]*v1alpha1.ClaimStatus{}
	for i := range next.Claims {
		rows[next.Claims[i].Name] = &next.Claims[i]
	}
	inPlace := func(claim *corev1.PersistentVolumeClaim) PreviewStep {
		row := rows[claim.Name]
		return PreviewStep{Way: WayInPlace, Pod: row.Pod, Volume: row.Volume, Claim: row.Name}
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
		giveAttributes(request.Claim, request.Class)
	}
	for _, set := range next.Recreate {
		step := PreviewStep{Way: WayRecreate, StatefulSet: set.Name, Reshapes: reshaping(set)}
		pod := set.Spec.Template
		if err := pending.Fulfil(set); err != nil {
			r.preview.block(Stall(v1alpha1.ReasonRecreateFailed, "StatefulSet %s cannot get its new claim templates: %s. Take the edit of its volumeClaimTemplates back.", set.Name, Quote(err)))
			continue
		}
		StageUpdate(set, pod)
		r.add(step)
	}
	return r.endRound()
}

// StageUpdate gives a set a revision that no pod has, as its controller would, if its pod template is not what it was.
func StageUpdate(set *appsv1.StatefulSet, was corev1.PodTemplateSpec) {
	if !reflect.DeepEqual(set.Spec.Template, was) { // Comparing a stored quantity by its value may take hours.
		set.Status.UpdateRevision += "-next"
	}
}

func (r *rehearsal) finish(set *Set, change *v1alpha1.VolumeChange, underWay bool) {
	spec := change.Spec
	step := PreviewStep{Way: WayInPlace, UnderWay: underWay, StatefulSet: set.Name, Pod: spec.Pod}
	if spec.Expansion == v1alpha1.ExpansionOffline {
		step.Way = WayRestart
	}
	if spec.Operation == v1alpha1.OperationReplace {
		r.add(step)
	}
	moved := step
	moved.Downtime = r.downtimeOf(set, change)
	for _, move := range spec.Moves {
		r.move(set, moved, move)
	}
	for _, pin := range spec.Claims {
		if claim := set.Claims[ClaimName(pin.Volume, spec.Pod)]; claim != nil {
			step.Volume = pin.Volume
			r.grow(step, claim, pin.Size)
		}
	}
	_, ordinal, _ := SplitOrdinal(spec.Pod)
	if spec.Expansion == v1alpha1.ExpansionOffline && set.wants(ordinal) {
		r.runPod(set, ordinal)
	}
	change.Status = v1alpha1.VolumeChangeStatus{Step: v1alpha1.StepSucceeded}
}

func (r *rehearsal) grow(step PreviewStep, claim *corev1.PersistentVolumeClaim, size resource.Quantity) {
	step.Claim, step.From, step.To = claim.Name, claim.Status.Capacity.Storage(), &size
	r.add(step)
	bind(claim, size)
}

func (r *rehearsal) move(set *Set, step PreviewStep, move v1alpha1.ClaimMove) {
	step.Volume, step.Claim, step.To = move.Volume, ClaimName(move.Volume, step.Pod), &move.Size
	claim := r.ensureClaim(set, step.Claim, move.Size)
	if ptr.Deref(ClassOf(claim), "") != move.StorageClassName {
		step.StorageClassName = move.StorageClassName
	}
	switch {
	case move.Restore != nil:
		step.Way, step.From = WayRollback, claim.Status.Capacity.Storage()
		r.restore(set, claim, move)
	case len(move.From) > 0:
		sources := sourcesOf(set, step.Pod, move)
		step.Way, step.Copy = WayFill, r.copyOf(sources...)
		for _, source := range sources {
			markFilled(source, move.Volume)
		}
		claim.Spec.DataSourceRef = nil
	default:
		step.Way, step.From, step.Copy = WayMove, claim.Status.Capacity.Storage(), r.copyOf(claim)
		maps.DeleteFunc(claim.Annotations, func(key, _ string) bool { return slices.Contains(bindingAnnotations, key) })
	}
	r.add(step)
	delete(claim.Annotations, corev1.BetaStorageClassAnnotation)
	claim.DeletionTimestamp, claim.Spec.StorageClassName = nil, &move.StorageClassName
	bind(claim, move.Size)
	giveAttributes(claim, move.VolumeAttributesClassName)
}

func sourcesOf(set *Set, pod string, fill v1alpha1.ClaimMove) []*corev1.PersistentVolumeClaim {
	var sources []*corev1.PersistentVolumeClaim
	for _, source := range fill.From {
		if claim := set.Claims[ClaimName(source.Volume, pod)]; claim != nil && !slices.Contains(sources, claim) {
			sources = append(sources, claim)
		}
	}
	return sources
}

func (r *rehearsal) restore(set *Set, claim *corev1.PersistentVolumeClaim, move v1alpha1.ClaimMove) {
	set.Kept = slices.DeleteFunc(set.Kept, func(kept *corev1.PersistentVolumeClaim) bool { return kept.Name == move.Restore.Name })
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.RestoredAnnotation, move.Restore.Name)
	delete(claim.Annotations, v1alpha1.AutoGrowAnnotation)
	volumes, _ := Declared(r.Policy, set.StatefulSet) // The policy stalls on an error.
	for _, volume := range volumes {
		if volume.Name == move.Volume {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.RolledBackAnnotation, declaration(volume.Size, volume.Class))
		}
	}
}

func (r *rehearsal) ensureClaim(set *Set, name string, size resource.Quantity) *corev1.PersistentVolumeClaim {
	if set.Claims[name] == nil {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
		bind(claim, size)
		set.Claims[name], r.claims[name] = claim, claim
	}
	return set.Claims[name]
}

func bind(claim *corev1.PersistentVolumeClaim, size resource.Quantity) {
	claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: size}
	claim.Status = corev1.PersistentVolumeClaimStatus{
		Phase: corev1.ClaimBound, Capacity: claim.Spec.Resources.Requests,
		CurrentVolumeAttributesClassName: claim.Status.CurrentVolumeAttributesClassName,
	}
}

func giveAttributes(claim *corev1.PersistentVolumeClaim, class string) {
	claim.Spec.VolumeAttributesClassName, claim.Status.CurrentVolumeAttributesClassName = &class, &class
}

// runPod puts a pod in place that has long been Ready, with any claims that the webhook would have given it.
func (r *rehearsal) runPod(set *Set, ordinal int) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: set.podName(ordinal), Labels: map[string]string{}, Annotations: map[string]string{},
			OwnerReferences: []metav1.OwnerReference{{UID: set.UID, Controller: new(true)}},
		},
		Spec:   corev1.PodSpec{NodeName: "any"},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
	maps.Copy(pod.Labels, set.Spec.Template.Labels)
	maps.Copy(pod.Annotations, set.Spec.Template.Annotations)
	pod.Labels[appsv1.StatefulSetRevisionLabel] = set.Status.UpdateRevision
	volumes, _ := Declared(r.Policy, set.StatefulSet) // The policy stalls on an error.
	for _, volume := range volumes {
		name := ClaimName(volume.Name, pod.Name)
		if set.Claims[name] == nil {
			claim := r.ensureClaim(set, name, volume.Size)
			claim.Spec.StorageClassName = volume.Class
			giveAttributes(claim, ptr.Deref(volume.AttributesClass, ""))
		}
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume.Name, VolumeSource: source})
	}
	if old := set.Pods[ordinal]; old != nil {
		pod.UID = old.UID // So that it is not taken for another user of its claims.
		if last, said := old.Annotations[v1alpha1.RestartLastAnnotation]; said {
			pod.Annotations[v1alpha1.RestartLastAnnotation] = last
		}
	}
	set.Pods[ordinal] = pod
}

// letTimePass ends what ends by itself: a start, a rollout, a claim's request. It reports whether that is worth a try.
func (r *rehearsal) letTimePass(report Report) bool {
	if report.Stalled || r.waited {
		return false
	}
	for i := range r.Sets {
		r.settleSet(&r.Sets[i])
	}
	for _, claim := range r.claims {
		request := *claim.Spec.Resources.Requests.Storage()
		if claim.Status.Phase != corev1.ClaimLost && !awaitsFill(claim) && request.Cmp(*claim.Status.Capacity.Storage()) > 0 {
			bind(claim, request)
		}
		claim.Status.CurrentVolumeAttributesClassName = claim.Spec.VolumeAttributesClassName
	}
	r.Now, r.waited = r.Now.Add(time.Hour), true
	return true
}

func (r *rehearsal) settleSet(set *Set) {
	set.Status.ObservedGeneration, set.Status.CurrentRevision = set.Generation, set.Status.UpdateRevision
	maps.DeleteFunc(set.Pods, func(ordinal int, _ *corev1.Pod) bool { return !set.wants(ordinal) })
	rolls := set.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType
	for i := range min(set.replicas(), maxRehearsedReplicas) {
		ordinal := set.firstOrdinal() + i
		pod := set.Pods[ordinal]
		if pod == nil || pod.DeletionTimestamp != nil || (!isReady(pod) && young(pod, r.Now)) || (rolls && !set.upToDate(pod)) {
			r.runPod(set, ordinal)
		}
	}
}
