package change

import (
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/drivers"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/moverpod"
)

const (
	coldByPolicy = "spec.mover.copy is Cold"
	// mountTime is how long a mount may take before its events are read.
	mountTime = time.Second
	// refusalsInOtherWords take a kubelet about 15 s.
	refusalsInOtherWords = 6
	// unmountTime is what a kubelet gets for the volumes of a pod that has ended, as it does not tell when it is done.
	unmountTime     = 3 * time.Second
	unmountPatience = 30 * time.Second
)

// Drivers have no code for "it is mounted already": most answer Internal, with the words of mount(8) or their own.
var (
	saysMounted = regexp.MustCompile(`(?i)already mounted|\bbusy\b|not able to format and mount|existing mount|code = FailedPrecondition|conflicting SELinux labels`)
	mountPoint  = regexp.MustCompile(`^mount: /\S+: `)
	answeredNo  = regexp.MustCompile(`code = (Internal|Unknown|AlreadyExists|InvalidArgument|PermissionDenied)\b`)
)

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
			return "claim " + claim.Name + " is ReadWriteOncePod"
		case driver.WarmCopy == drivers.No && (mode != v1alpha1.CopyWarm || driver.SecondMountHarms):
			return "the driver of claim " + claim.Name + " does not mount a volume for a second pod"
		}
	}
	return ""
}

func (m *moving) whyCold() string {
	var sources []*corev1.PersistentVolumeClaim
	for _, t := range m.transfers {
		sources = append(sources, m.sources(t)...)
	}
	why := WhyCold(m.Policy, m.Classes, m.Comeback.Volumes, sources...)
	if why == "" && !m.isFill() && !model.OnNode(m.pod) {
		return "it was not running"
	}
	return why
}

// MustStayWarm lets a pod that is down already be copied.
func MustStayWarm(policy *v1alpha1.VolumePolicy, pod *corev1.Pod, whyCold string) *report.Report {
	if whyCold == "" || policy.Spec.Mover.Copy != v1alpha1.CopyWarm || !model.OnNode(pod) {
		return nil
	}
	return report.Stall(v1alpha1.ReasonWarmCopyRefused, "The volumes of pod %s cannot be copied while it runs, because %s. "+
		"Set spec.mover.copy: Auto to copy them while it is stopped.", pod.Name, whyCold)
}

// followCopyMode takes up an edit of the policy that comes before the eviction.
func (m *moving) followCopyMode() (Action, bool) {
	mode, progress := m.Policy.Spec.Mover.Copy, m.progress()
	switch {
	case !m.copies() || progress.Inspecting:
	case mode == v1alpha1.CopyCold && !progress.Cold:
		return m.turnCold(coldByPolicy), true
	case mode != v1alpha1.CopyCold && progress.WhyCold == coldByPolicy, mode == v1alpha1.CopyWarm && progress.Cold && model.OnNode(m.pod):
		return m.cancel("spec.mover.copy asks for a warm copy now"), true
	}
	return Action{}, false
}

func (m *moving) turnCold(why string) Action {
	if refusal := MustStayWarm(m.Policy, m.pod, why); refusal != nil {
		return m.fail(refusal)
	}
	return m.restartCopy(func(copying *v1alpha1.CopyStatus) { copying.Cold, copying.WhyCold = true, why })
}

// mislabelled turns cold only if that would help.
func (m *moving) mislabelled(message string) Action {
	if !m.progress().Cold && m.Change.Status.Step == v1alpha1.StepCopying && moverpod.Relabels(m.order()) {
		return m.turnCold(message)
	}
	return m.deny(message, "Give the workload a level of its own in securityContext.seLinuxOptions, which the mover then shares.")
}

// ReadsMoverEvents reports whether a mover is slow enough to mount its volumes that its kubelet may have said why.
func ReadsMoverEvents(mover *corev1.Pod, now time.Time) bool {
	return mover != nil && mover.Status.Phase == corev1.PodPending && mover.Spec.NodeName != "" && now.Sub(mover.CreationTimestamp.Time) > mountTime
}

// secondMountRefused says why a warm mover does not get a source. An error of the new volume's, or of a driver that is
// only away, is no reason to keep the pod down for the whole copy.
func (m *moving) secondMountRefused() string {
	if progress := m.progress(); progress.Cold || progress.Inspecting || m.Change.Status.Step != v1alpha1.StepCopying {
		return ""
	}
	for _, t := range m.transfers {
		for _, source := range m.sources(t) {
			var refusals int32
			for _, event := range m.Move.FailedMounts {
				said, ofSource := aboutVolume(event.Message, source.Spec.VolumeName)
				if ofSource && answeredNo.MatchString(said) {
					refusals += max(event.Count, 1)
				}
				if ofSource && (saysMounted.MatchString(said) || refusals >= refusalsInOtherWords) {
					return "claim " + source.Name + " was not mounted a second time (" + oneLine(said) + ")"
				}
			}
		}
	}
	return ""
}

// aboutVolume returns what a kubelet's event says of a PersistentVolume, which it names before any driver's words.
func aboutVolume(message, volume string) (string, bool) {
	if said, named := strings.CutPrefix(message, `MountVolume.SetUp failed for volume "`+volume+`" : `); named {
		return said, true
	}
	return "conflicting SELinux labels", strings.Contains(message, "conflicting SELinux labels of volume "+volume+":")
}

// oneLine keeps mount's own words, if a driver has wrapped them in the command and its arguments.
func oneLine(said string) string {
	if _, output, wrapped := strings.Cut(said, "\nOutput: "); wrapped {
		said = output
	}
	line, _, _ := strings.Cut(said, "\n")
	// Its first words are the mount point, which is long and tells nothing.
	return strings.TrimSuffix(report.Clip(mountPoint.ReplaceAllString(line, ""), report.MaxQuote), ".")
}

// AwaitsColdMover reports whether the release of a change's pod may have to wait for its mover.
func AwaitsColdMover(change *v1alpha1.VolumeChange) bool {
	return change != nil && change.Status.Copy != nil && change.Status.Copy.Cold && (change.Status.Step.Finished() || change.DeletionTimestamp != nil)
}

// ForColdMover returns the next step that has to come before a held pod's release, if there is one. A cold mover that
// started after the pod could relabel its volumes. And where a driver mounts the device for each pod, a read-only mount
// makes the next one read-only too, with no error.
func ForColdMover(change *v1alpha1.VolumeChange, mover *corev1.Pod, now time.Time) (Action, bool) {
	ended := model.StepTime(change)
	if !change.Status.Step.Finished() {
		ended = change.DeletionTimestamp.Time
	}
	if mover == nil || !metav1.IsControlledBy(mover, change) || now.Sub(ended).Abs() > unmountPatience {
		return Action{}, false
	}
	// The kubelet unmounts before it lets a running pod go. One that has ended goes as soon as it is deleted.
	unmounting := model.Terminal(mover) && moverpod.MountsReadOnly(mover) && now.Sub(model.EndedAt(mover)).Abs() < unmountTime
	if action, busy := removeMover(change, mover); busy && !unmounting {
		return action, true
	}
	return Action{Verb: Wait, RecheckAfter: bindingPoll}, true
}
