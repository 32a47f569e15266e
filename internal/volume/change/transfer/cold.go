package transfer

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/drivers"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/moverpod"
)

const (
	coldByPolicy = "spec.mover.copy is Cold"
	// samplePatience is how long a cold copy waits for a new measurement. A kubelet makes one every one to two minutes.
	samplePatience = 3 * time.Minute
	// unmountTime is what a kubelet gets for the volumes of a pod that has ended, as it does not tell when it is done.
	unmountTime     = 3 * time.Second
	unmountPatience = 30 * time.Second
)

// cold copies everything while the pod is down.
type cold struct {
	*Copy
	why string
}

func (c cold) prepare() step.Action {
	asked := c.Policy.Spec.Mover.Copy
	if (asked != v1alpha1.CopyCold && c.why == coldByPolicy) || (asked == v1alpha1.CopyWarm && model.OnNode(c.Pod)) {
		return c.Cancel("spec.mover.copy asks for a warm copy now")
	}
	return c.route().prepareCold()
}

func (cold) ready() step.Action { return step.Action{} }

func (cold) letGo(pod *corev1.Pod) bool { return model.Stopped(pod) }

func (cold) awaitsNode() bool { return false }

func (cold) mayTurnCold() bool { return false }

func (c cold) report() *report.Report {
	return report.Progressing("Copying the volumes of pod %s%s while it is down: a cold copy%s.", c.Change.Spec.Pod, c.route().where(), because(c.why))
}

func because(why string) string {
	if why == "" {
		return ""
	}
	return ", because " + report.Clip(why, 2*report.MaxQuote)
}

func (c cold) downtime() time.Duration { return c.amount(time.Time{}).ColdDowntime(c.Policy) }

func (c cold) obstacle() *report.Report {
	if refusal := ColdForbidden(c.Policy, c.Pod, c.why); refusal != nil {
		return refusal
	}
	// Data may have been loaded just before the edit.
	fresh := c.amount(c.Change.CreationTimestamp.Time)
	switch obstacle := fresh.ColdObstacle(c.Policy, c.Pod); {
	case obstacle == nil || !fresh.AtMost:
		return obstacle
	case c.Now.Sub(c.Change.CreationTimestamp.Time) < samplePatience:
		return report.Progressing("Waiting for a new measurement of the volumes of pod %s, to predict its downtime.", c.Pod.Name)
	}
	return c.amount(time.Time{}).ColdObstacle(c.Policy, c.Pod)
}

// amount goes by the measurements that were not made before a time.
func (c cold) amount(notBefore time.Time) Amount {
	all := Amount{Cold: true, WhyCold: c.why}
	for _, source := range c.sources() {
		all.Add(source, c.use(source, notBefore))
	}
	return all
}

// WhyCold says what keeps claims from being copied while their pod runs, as far as that is known without a try.
func WhyCold(policy *v1alpha1.VolumePolicy, classes model.Classes, volumes map[string]*corev1.PersistentVolume, claims ...*corev1.PersistentVolumeClaim) string {
	mode := policy.Spec.Mover.Copy
	for _, claim := range claims {
		// The class may be gone, or be only a name on a volume that was made by hand.
		class := ptr.Deref(classes.Find(ptr.Deref(model.ClassOf(claim), "")), storagev1.StorageClass{})
		if volume := volumes[claim.Spec.VolumeName]; volume != nil && volume.Spec.CSI != nil {
			class.Provisioner = volume.Spec.CSI.Driver
		}
		switch driver := drivers.Of(&class); {
		case mode == v1alpha1.CopyCold:
			return coldByPolicy
		case slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod):
			return "PVC " + claim.Name + " is ReadWriteOncePod"
		case driver.WarmCopy == drivers.No && (mode != v1alpha1.CopyWarm || driver.SecondMountHarms):
			return "the driver of PVC " + claim.Name + " does not mount a volume for a second pod"
		}
	}
	return ""
}

// WhyColdIfShared is for claims that pods on several nodes may have. A warm copy is sure to see only the writes of its own node.
func WhyColdIfShared(claims ...*corev1.PersistentVolumeClaim) string {
	for _, claim := range claims {
		if slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) {
			return "PVC " + claim.Name + " is ReadWriteMany, and may be written from other nodes"
		}
	}
	return ""
}

// ColdForbidden is the stall for a copy that has to be cold while the policy asks for Warm. A pod that is down already may be copied.
func ColdForbidden(policy *v1alpha1.VolumePolicy, pod *corev1.Pod, whyCold string) *report.Report {
	if whyCold == "" || policy.Spec.Mover.Copy != v1alpha1.CopyWarm || !model.OnNode(pod) {
		return nil
	}
	return report.Stall(v1alpha1.ReasonWarmCopyRefused, "The volumes of pod %s cannot be copied while it runs, because %s. "+
		"Set spec.mover.copy: Auto to copy them while it is stopped.", pod.Name, whyCold)
}

func (c *Copy) turnCold(why string) step.Action {
	if refusal := ColdForbidden(c.Policy, c.Pod, why); refusal != nil {
		return c.Fail(refusal)
	}
	return c.restartCopy(func(copying *v1alpha1.CopyStatus) { copying.Cold, copying.WhyCold = true, why })
}

// AwaitsColdMover reports whether the release of a change's pod may have to wait for its mover.
func AwaitsColdMover(change *v1alpha1.VolumeChange) bool {
	return change != nil && change.Status.Copy != nil && change.Status.Copy.Cold && (change.Status.Step.Finished() || change.DeletionTimestamp != nil)
}

// ReaderName is that of the pod which has the old volumes of a copy that has begun.
func ReaderName(change *v1alpha1.VolumeChange) string {
	if MayHaveSource(change) {
		return model.SourceName(change)
	}
	return model.MoverName(change)
}

// StopColdMover takes the pod of ReaderName, and returns the next step that has to come before a held pod's release, if there is one. A cold mover that
// started after the pod could relabel its volumes. And where a driver mounts the device for each pod, a read-only mount
// makes the next one read-only too, with no error.
func StopColdMover(change *v1alpha1.VolumeChange, mover *corev1.Pod, now time.Time) (step.Action, bool) {
	ended := model.StepTime(change)
	if !change.Status.Step.Finished() {
		ended = change.DeletionTimestamp.Time
	}
	if mover == nil || !metav1.IsControlledBy(mover, change) || now.Sub(ended).Abs() > unmountPatience {
		return step.Action{}, false
	}
	// The kubelet unmounts before it lets a running pod go. One that has ended goes as soon as it is deleted.
	unmounting := model.Terminal(mover) && moverpod.MountsReadOnly(mover) && now.Sub(model.EndedAt(mover)).Abs() < unmountTime
	if action := removeMover(change, mover); action.Due() && !unmounting {
		return action, true
	}
	return step.Waiting(step.BindingPoll), true
}
