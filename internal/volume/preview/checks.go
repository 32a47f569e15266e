package preview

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
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change/swap"
	"stowage.dev/stowage/internal/volume/change/transfer"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/deployment"
)

// check foresees, from reads alone, what a change would learn from its dry runs and its mover.
func (r *rehearsal) check(claims claimsByName, vc *v1alpha1.VolumeChange, way *journey) {
	spec := vc.Spec
	var pod *corev1.Pod
	if spec.Expansion == v1alpha1.ExpansionOffline {
		pod = r.podOf(&spec)
	}
	for _, pin := range spec.Claims {
		r.preview.block(r.chargeGrowth(model.SizeRequest{Claim: claims[spec.ClaimName(pin.Volume)], Size: pin.Size}))
	}
	var users []corev1.Pod
	for _, move := range spec.Moves {
		name := spec.ClaimName(move.Volume)
		users = slices.Concat(users, r.users[name], r.users[model.NewClaimName(vc, move)])
		if move.Restore == nil {
			r.preview.block(r.chargeNewVolume(name, move))
		}
		if spec.Operation == v1alpha1.OperationMove {
			r.preview.block(r.misfit(name, move.Size, claims[name]))
		} else if len(move.From) > 0 && !slices.ContainsFunc(move.From, func(source v1alpha1.PinnedSource) bool { return source.SubPath != "" }) {
			r.preview.block(r.misfit(name, move.Size, sourcesOf(claims, &spec, move)...))
		}
	}
	// The rehearsal's own pods are made up, and are on no real node.
	live := r.neighbours[spec.Pod]
	if r.Deployment != nil {
		live = pod
	}
	if way != nil {
		r.preview.block(cmp.Or(r.Comeback().CheckClaims(live), way.obstacle))
	} else if live != nil && spec.Expansion == v1alpha1.ExpansionOffline {
		stall := r.Comeback().Check(live)
		if stall == nil && spec.Operation == v1alpha1.OperationMove {
			stall = transfer.NodeObstacle(r.Comeback(), live)
		}
		r.preview.block(stall)
	}
	if data := r.movedBy(claims, vc); data.Cold && pod != nil {
		r.preview.block(cmp.Or(transfer.ColdForbidden(r.Policy, pod, data.WhyCold), data.ColdObstacle(r.Policy, pod)))
	}
	if spec.Operation == v1alpha1.OperationMove || spec.Operation == v1alpha1.OperationRollback {
		// A mover that is there now belongs to a change which has ended by then.
		others := slices.DeleteFunc(users, func(other corev1.Pod) bool {
			return other.Name == spec.Pod || (r.Deployment != nil && deployment.Owns(spec.Deployment, &other)) || other.Annotations[v1alpha1.ChangeAnnotation] != ""
		})
		r.preview.block(swap.InUse(vc, claims, others))
	}
	if model.TakesRoom(vc) && model.IsReady(pod) {
		r.preview.block(r.strictBudget(pod))
	}
}

func (r *rehearsal) chargeGrowth(request model.SizeRequest) *report.Report {
	shortfall := model.QuotaShortfall(r.Quotas, []model.SizeRequest{request})
	r.charge(request)
	return shortfall
}

// chargeNewVolume refunds nothing, since the old volume is kept.
func (r *rehearsal) chargeNewVolume(claim string, move v1alpha1.ClaimMove) *report.Report {
	request := model.SizeRequest{Size: move.Size, Claim: &corev1.PersistentVolumeClaim{
		Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: &move.StorageClassName},
	}}
	defer r.charge(request)
	for i, quota := range r.Quotas {
		if model.QuotaShortfall(r.Quotas[i:i+1], []model.SizeRequest{request}) != nil {
			return report.Stall(v1alpha1.ReasonQuotaExceeded, "ResourceQuota %s has no room for the %s of PVC %s's new volume, beside the old ones. "+
				"Raise the quota with `kubectl edit resourcequota`.", quota.Name, &move.Size, claim)
		}
	}
	return nil
}

func (r *rehearsal) charge(request model.SizeRequest) {
	for _, quota := range r.Quotas {
		for _, name := range model.QuotaResources(model.ClassName(request.Claim)) {
			if used, counted := quota.Status.Used[name]; counted {
				used.Add(request.Extra())
				quota.Status.Used[name] = used
			}
		}
	}
}

// misfit speaks only of what cannot fit. The new filesystem's own use is not known in advance.
func (r *rehearsal) misfit(claim string, size resource.Quantity, sources ...*corev1.PersistentVolumeClaim) *report.Report {
	var bytes int64
	for _, source := range sources {
		bytes += ptr.Deref(r.use(source), v1alpha1.Usage{}).UsedBytes
	}
	if bytes <= size.Value()/100*(100-transfer.MinFreePercent) {
		return nil
	}
	return report.Stall(v1alpha1.ReasonDataDoesNotFit, "PVC %s is to hold %dMi, and its new volume of %s must have %d%% free. Declare a larger size, or delete some data.",
		claim, bytes>>20, &size, transfer.MinFreePercent)
}

// use goes by the policy's status.
func (r *rehearsal) use(claim *corev1.PersistentVolumeClaim) *v1alpha1.Usage {
	return transfer.OwnUse(claim, r.usage[claim.Name])
}

func (r *rehearsal) copyOf(sources ...*corev1.PersistentVolumeClaim) *transfer.Amount {
	var volumes map[string]*corev1.PersistentVolume
	if len(sources) > 0 && r.Comeback != nil {
		volumes = r.Comeback().Volumes
	}
	why := transfer.WhyCold(r.Policy, r.Classes, volumes, sources...)
	if r.Deployment != nil {
		why = cmp.Or(why, transfer.WhyColdIfShared(sources...))
	}
	total := transfer.Amount{Cold: why != "", WhyCold: why}
	for _, source := range sources {
		total.Add(source, r.use(source))
	}
	return &total
}

// movedBy is all that a move copies. It is nothing for any other change.
func (r *rehearsal) movedBy(claims claimsByName, change *v1alpha1.VolumeChange) *transfer.Amount {
	var moved []*corev1.PersistentVolumeClaim
	for _, move := range change.Spec.Moves {
		if claim := claims[change.Spec.ClaimName(move.Volume)]; claim != nil && change.Spec.Operation == v1alpha1.OperationMove {
			moved = append(moved, claim)
		}
	}
	data := r.copyOf(moved...)
	if found := change.Status.Copy; found != nil && found.Cold && len(moved) > 0 {
		data.Cold, data.WhyCold = true, found.WhyCold
	}
	return data
}

// downtimeOf prefers what a move that is under way has measured.
func (r *rehearsal) downtimeOf(claims claimsByName, vc *v1alpha1.VolumeChange) *Downtime {
	data := r.movedBy(claims, vc)
	least, most := (transfer.SwapTime + data.LeastTime()).Round(time.Second), (transfer.SwapTime + data.WholeTime()).Round(time.Second)
	switch measured := ptr.Deref(vc.Status.Copy, v1alpha1.CopyStatus{}).DowntimeSeconds; {
	case vc.Spec.Operation != v1alpha1.OperationMove:
		return nil
	case measured > 0:
		return &Downtime{measured, measured}
	case data.Cold && data.AtMost:
		least, most = transfer.MoverStartTime+transfer.SwapTime, data.ColdDowntime(r.Policy)
	case data.Cold:
		least, most = data.ColdDowntime(r.Policy), data.ColdDowntime(r.Policy)
	}
	return &Downtime{int64(least.Seconds()), int64(most.Seconds())}
}

// strictBudget finds a budget that refuses an eviction even though all its pods are healthy, so that waiting cannot help.
func (r *rehearsal) strictBudget(pod *corev1.Pod) *report.Report {
	for _, budget := range r.Budgets {
		if status := budget.Status; status.DisruptionsAllowed > 0 || status.CurrentHealthy < status.ExpectedPods {
			continue
		}
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			return report.Stall(v1alpha1.ReasonDisruptionBlocked,
				"Pod %s must restart, but PodDisruptionBudget %s allows no disruption. Lower its minAvailable, or raise its maxUnavailable.", pod.Name, budget.Name)
		}
	}
	return nil
}
