package plan

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
)

// check foresees, from reads alone, what a change would learn from its dry runs and its mover.
func (r *rehearsal) check(set *Set, change *v1alpha1.VolumeChange) {
	spec := change.Spec
	_, ordinal, _ := SplitOrdinal(spec.Pod)
	pod := set.Pods[ordinal]
	for _, pin := range spec.Claims {
		r.preview.block(r.chargeGrowth(SizeRequest{Claim: set.Claims[ClaimName(pin.Volume, spec.Pod)], Size: pin.Size}))
	}
	var users []corev1.Pod
	for _, move := range spec.Moves {
		name := ClaimName(move.Volume, spec.Pod)
		users = slices.Concat(users, r.users[name], r.users[NewClaimName(change, move)])
		if move.Restore == nil {
			r.preview.block(r.chargeNewVolume(name, move))
		}
		if spec.Operation == v1alpha1.OperationMove {
			r.preview.block(r.misfit(name, move.Size, set.Claims[name]))
		} else if len(move.From) > 0 && !slices.ContainsFunc(move.From, func(source v1alpha1.PinnedSource) bool { return source.SubPath != "" }) {
			r.preview.block(r.misfit(name, move.Size, sourcesOf(set, spec.Pod, move)...))
		}
	}
	// The rehearsal's own pods are made up, and are on no real node.
	if live := r.neighbours[spec.Pod]; live != nil && spec.Expansion == v1alpha1.ExpansionOffline {
		r.preview.block(podObstacle(r.Comeback(), live, change))
	}
	if data := r.movedBy(set, change); data.Cold && pod != nil {
		r.preview.block(cmp.Or(mustStayWarm(r.Policy, pod, data.whyCold), data.coldObstacle(r.Policy, pod, data.whyCold)))
	}
	if spec.Operation == v1alpha1.OperationMove || spec.Operation == v1alpha1.OperationRollback {
		// A mover that is there now belongs to a change which has ended by then.
		others := slices.DeleteFunc(users, func(other corev1.Pod) bool {
			return other.Name == spec.Pod || other.Annotations[v1alpha1.ChangeAnnotation] != ""
		})
		world := ChangeState{Change: change, Move: MoveState{Claims: set.Claims, Neighbours: others}}
		r.preview.block(movingOf(&changing{ChangeState: world}).inUse())
	}
	if takesRoom(change) && isReady(pod) {
		r.preview.block(r.strictBudget(pod))
	}
}

func (r *rehearsal) chargeGrowth(request SizeRequest) *Report {
	shortfall := QuotaShortfall(r.Quotas, []SizeRequest{request})
	r.charge(request)
	return shortfall
}

// chargeNewVolume refunds nothing, since the old volume is kept.
func (r *rehearsal) chargeNewVolume(claim string, move v1alpha1.ClaimMove) *Report {
	request := SizeRequest{Size: move.Size, Claim: &corev1.PersistentVolumeClaim{
		Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: &move.StorageClassName},
	}}
	defer r.charge(request)
	for i, quota := range r.Quotas {
		if QuotaShortfall(r.Quotas[i:i+1], []SizeRequest{request}) != nil {
			return Stall(v1alpha1.ReasonQuotaExceeded, "ResourceQuota %s has no room for the %s of claim %s's new volume, beside the old ones. "+
				"Raise the quota with `kubectl edit resourcequota`.", quota.Name, &move.Size, claim)
		}
	}
	return nil
}

func (r *rehearsal) charge(request SizeRequest) {
	for _, quota := range r.Quotas {
		for _, name := range quotaResources(ptr.Deref(ClassOf(request.Claim), "")) {
			if used, counted := quota.Status.Used[name]; counted {
				used.Add(request.extra())
				quota.Status.Used[name] = used
			}
		}
	}
}

// misfit speaks only of what cannot fit. The new filesystem's own use is not known in advance.
func (r *rehearsal) misfit(claim string, size resource.Quantity, sources ...*corev1.PersistentVolumeClaim) *Report {
	var bytes int64
	for _, source := range sources {
		bytes += ptr.Deref(r.use(source), v1alpha1.Usage{}).UsedBytes
	}
	if bytes <= size.Value()/100*(100-minFreePercent) {
		return nil
	}
	return Stall(v1alpha1.ReasonDataDoesNotFit, "Claim %s is to hold %dMi, and its new volume of %s must have %d%% free. Declare a larger size, or delete some data.",
		claim, bytes>>20, &size, minFreePercent)
}

// use goes by the policy's status.
func (r *rehearsal) use(claim *corev1.PersistentVolumeClaim) *v1alpha1.Usage {
	return ownUse(claim, r.usage[claim.Name])
}

func (r *rehearsal) copyOf(sources ...*corev1.PersistentVolumeClaim) *Copy {
	var volumes map[string]*corev1.PersistentVolume
	if len(sources) > 0 && r.Comeback != nil {
		volumes = r.Comeback().Volumes
	}
	why := whyCold(r.Policy, r.Classes, volumes, sources...)
	total := Copy{Cold: why != "", whyCold: why}
	for _, source := range sources {
		total.add(source, r.use(source))
	}
	return &total
}

// movedBy is all that a move copies. It is nothing for any other change.
func (r *rehearsal) movedBy(set *Set, change *v1alpha1.VolumeChange) *Copy {
	var claims []*corev1.PersistentVolumeClaim
	for _, move := range change.Spec.Moves {
		if claim := set.Claims[ClaimName(move.Volume, change.Spec.Pod)]; claim != nil && change.Spec.Operation == v1alpha1.OperationMove {
			claims = append(claims, claim)
		}
	}
	data := r.copyOf(claims...)
	if found := change.Status.Copy; found != nil && found.Cold && len(claims) > 0 {
		data.Cold, data.whyCold = true, found.WhyCold
	}
	return data
}

// downtimeOf prefers what a move that is under way has measured.
func (r *rehearsal) downtimeOf(set *Set, change *v1alpha1.VolumeChange) *Downtime {
	data := r.movedBy(set, change)
	least, most := swapTime, (swapTime + data.wholeTime()).Round(time.Second)
	switch measured := ptr.Deref(change.Status.Copy, v1alpha1.CopyStatus{}).DowntimeSeconds; {
	case change.Spec.Operation != v1alpha1.OperationMove:
		return nil
	case measured > 0:
		return &Downtime{measured, measured}
	case data.Cold && data.AtMost:
		least, most = moverStartTime+swapTime, data.coldDowntime(r.Policy)
	case data.Cold:
		least, most = data.coldDowntime(r.Policy), data.coldDowntime(r.Policy)
	}
	return &Downtime{int64(least.Seconds()), int64(most.Seconds())}
}

// strictBudget finds a budget that refuses an eviction even though all its pods are healthy, so that waiting cannot help.
func (r *rehearsal) strictBudget(pod *corev1.Pod) *Report {
	for _, budget := range r.Budgets {
		if status := budget.Status; status.DisruptionsAllowed > 0 || status.CurrentHealthy < status.ExpectedPods {
			continue
		}
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			return Stall(v1alpha1.ReasonDisruptionBlocked,
				"Pod %s must restart, but PodDisruptionBudget %s allows no disruption. Lower its minAvailable, or raise its maxUnavailable.", pod.Name, budget.Name)
		}
	}
	return nil
}
