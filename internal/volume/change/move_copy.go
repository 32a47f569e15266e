package change

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/mover"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/moverpod"
)

const (
	maxLostMovers = 5
	// schedulingPatience applies once the mover's claims are no longer what it waits for.
	schedulingPatience = 20 * time.Second
	moverStartPatience = 5 * time.Minute
	progressPoll       = time.Second
	// These replace moverStartPatience while a pod waits on the mover. Attaching a cloud's disk can take a minute.
	heldSchedulingPatience = 5 * time.Second
	heldStartPatience      = 2 * time.Minute
)

const startRemedy = "Lower spec.mover.resources if its node is full, set spec.mover.imagePullSecrets if its image is not pulled, " +
	"or set spec.mover.copy: Cold if a volume that is in use is not mounted."

// cannotStart are the kubelet's reasons for a container that waits for more than time.
var cannotStart = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError"}

// node is where the pod has, or last had, its volumes mounted.
func (m *moving) node() string {
	if m.pod == nil {
		return ""
	}
	return m.pod.Spec.NodeName
}

func (m *moving) order() moverpod.Order {
	order := moverpod.Order{
		Name: model.MoverName(m.Change), Change: m.Change, Image: m.Move.Image, Node: m.node(),
		Workload: &m.Target.Workload.Pod.Spec, Settings: m.Policy.Spec.Mover, RunAs: m.progress().RunAs, Cold: m.progress().Cold,
	}
	if m.pod != nil {
		order.Workload, order.Containers = &m.pod.Spec, m.pod.Status.ContainerStatuses
	}
	if order.SourceFSGroup = fsGroupOf(order.Workload); m.isFill() {
		order.SourceFSGroup = m.progress().SourceFSGroup
	}
	for _, t := range m.transfers {
		volume := moverpod.Volume{Name: t.name, Claim: model.NewClaimName(m.Change, t.ClaimMove), MinFreePercent: MinFreePercent, ExpectedBytes: m.expectedBytes(t)}
		for _, source := range t.From {
			volume.Sources = append(volume.Sources, moverpod.Source{
				Volume: source.Volume, Claim: m.Change.Spec.ClaimName(source.Volume),
				SubPath: path.Clean("/" + source.SubPath)[1:], Path: path.Clean("/" + source.Path)[1:],
			})
		}
		if !m.isFill() {
			volume.Sources = []moverpod.Source{{Volume: t.Volume, Claim: t.name}}
		}
		order.Volumes = append(order.Volumes, volume)
	}
	return order
}

func fsGroupOf(pod *corev1.PodSpec) *int64 {
	return ptr.Deref(pod.SecurityContext, corev1.PodSecurityContext{}).FSGroup
}

func (m *moving) lost(pod *corev1.Pod) bool {
	return slices.Contains(m.progress().LostMovers, string(pod.UID))
}

// keepMoverRunning has nothing to do while a mover of the kind that is due runs, or is on its way.
func (m *moving) keepMoverRunning() (Action, bool) {
	pod := m.Move.Mover
	switch {
	case pod != nil && !metav1.IsControlledBy(pod, m.Change):
		return m.cancel("pod " + pod.Name + " is not its mover"), true
	case pod == nil || m.lost(pod) || moverpod.Inspects(pod) != m.progress().Inspecting:
		return m.replaceMover(), true
	case model.Terminal(pod) && pod.DeletionTimestamp == nil:
		return m.moverEnded(), true
	case pod.DeletionTimestamp != nil:
		return m.loseMover("it was deleted"), true
	case pod.Spec.NodeName != "" && m.node() != "" && pod.Spec.NodeName != m.node():
		return m.loseMover("the pod went to another node"), true
	}
	if why := m.secondMountRefused(); why != "" {
		return m.turnCold(why), true
	}
	if stuck := m.moverStuck(pod); stuck != nil {
		return m.fail(stuck), true
	}
	return Action{}, false
}

// catchUp has nothing to do once a mover has copied all but the latest writes.
func (m *moving) catchUp() (Action, bool) {
	if action, busy := m.keepMoverRunning(); busy {
		return action, true
	}
	pod := m.Move.Mover
	ready := model.IsReady(pod) && !slices.ContainsFunc(m.transfers, func(t transfer) bool { return !m.stamped(t.newVolume) })
	if ready && m.progress().CaughtUp {
		return Action{}, false
	}
	return m.record(m.Change.Status.Step, m.copying(), func(s *v1alpha1.VolumeChangeStatus) {
		s.Copy = new(m.progress())
		s.Copy.CaughtUp = ready
		if p := m.Move.Progress; p != nil {
			s.Copy.Pass, s.Copy.Bytes, s.Copy.TotalBytes, s.Copy.Files, s.Copy.TotalFiles = int64(p.Pass), p.Bytes, p.TotalBytes, p.Files, p.TotalFiles
			s.Copy.BytesPerSecond, s.Copy.SecondsLeft = p.BytesPerSecond, p.SecondsLeft
		}
	}).recheckAfter(progressPoll), true
}

func (m *moving) copying() *report.Report {
	switch {
	case m.progress().Cold:
		return report.Progressing("Copying the volumes of pod %s while it is down: a cold copy%s.", m.Change.Spec.Pod, because(m.progress().WhyCold))
	case m.Change.Status.Step == v1alpha1.StepFinishing:
		return m.finishing()
	default:
		return report.Progressing("Copying the volumes of pod %s while it runs.", m.Change.Spec.Pod)
	}
}

func because(why string) string {
	if why == "" {
		return ""
	}
	return ", because " + report.Clip(why, 2*report.MaxQuote)
}

func (c *changing) finishing() *report.Report {
	said := report.Progressing("Finishing the change of volumes of pod %s once it has stopped.", c.Change.Spec.Pod)
	if copying := c.Change.Status.Copy; copying != nil && copying.DowntimeSeconds > 0 {
		said.Message += fmt.Sprintf(" That should take about %s.", seconds(float64(copying.DowntimeSeconds)))
	}
	return said
}

// replaceMover removes what is left of the last mover, and makes the old volumes mountable for the next.
func (m *moving) replaceMover() Action {
	if action, busy := m.removeMover(); busy {
		return action
	}
	for _, t := range m.transfers {
		if action, busy := m.unfence(t); busy {
			return action
		}
	}
	// While the pod is between nodes, a mover could take its volumes to the wrong one.
	if m.Move.Mover != nil || (m.node() == "" && !m.progress().Cold && !m.isFill()) {
		return Action{Verb: Wait, RecheckAfter: progressPoll}
	}
	if closed := closedToMover(m.Comeback, m.pod, "keeps its volumes for now"); closed != nil {
		return m.record(m.Change.Status.Step, closed).recheckAfter(model.PollInterval)
	}
	if m.progress().Inspecting {
		return create(moverpod.BuildInspector(m.order()))
	}
	if action, busy := m.keepBorrowed(); busy {
		return action
	}
	return create(moverpod.Build(m.order()))
}

func (m *moving) removeMover() (Action, bool) { return removeMover(m.Change, m.Move.Mover) }

func removeMover(change *v1alpha1.VolumeChange, pod *corev1.Pod) (Action, bool) {
	switch {
	case pod == nil || !metav1.IsControlledBy(pod, change):
		return Action{}, false
	case slices.Contains(pod.Finalizers, v1alpha1.MoveFinalizer):
		return withoutFinalizer(pod, v1alpha1.MoveFinalizer), true
	case pod.DeletionTimestamp == nil || (pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds > 1):
		action := remove(pod)
		action.Grace = time.Second
		return action, true
	}
	return Action{}, false
}

func withoutFinalizer[T Object](object T, finalizer string) Action {
	return patch(object, func(object T) {
		object.SetFinalizers(slices.DeleteFunc(object.GetFinalizers(), func(name string) bool { return name == finalizer }))
	})
}

// moverEnded deals with a mover whose copy is not to be committed.
func (m *moving) moverEnded() Action {
	result, ended := moverpod.Result(m.Move.Mover)
	message := strings.TrimSuffix(report.Clip(result.Message, 1500), ".")
	switch result.Failure {
	case "":
		return m.loseMover(report.Clip(ended, report.MaxQuote))
	case mover.DoesNotFit:
		return m.fail(report.Stall(v1alpha1.ReasonDataDoesNotFit, "The data of pod %s does not fit: %s. Declare a larger size, or delete some data.",
			m.Change.Spec.Pod, message))
	case mover.Mislabelled:
		return m.mislabelled(message)
	case mover.Unreadable:
		if action, found := m.tryAnotherIdentity(result); found {
			return action
		}
		remedy := "Move that file out of the volume, or declare a class whose filesystem can hold it."
		if len(result.Owners) > 0 {
			remedy = m.identityRemedy(result)
		}
		return m.deny(message, remedy)
	default:
		return m.fail(report.Stall(v1alpha1.ReasonCopyFailed, "The data of pod %s was not copied: %s. "+
			"Stop any other writer of its volumes, and look for disk errors in the kernel log of node %q.", m.Change.Spec.Pod, message, m.Move.Mover.Spec.NodeName))
	}
}

func (m *moving) deny(cause, remedy string) Action {
	said := report.Stall(v1alpha1.ReasonCopyFailed, "The data of pod %s cannot be copied: %s. %s", m.Change.Spec.Pod, cause, remedy)
	return m.record(v1alpha1.StepFailed, said, func(s *v1alpha1.VolumeChangeStatus) {
		s.Copy = new(m.progress())
		s.Copy.Denied = true
	})
}

func (m *moving) loseMover(why string, edits ...func(*v1alpha1.CopyStatus)) Action {
	if len(m.progress().LostMovers) >= maxLostMovers {
		return m.fail(report.Stall(v1alpha1.ReasonCopyFailed, "The mover of pod %s was lost %d times; the last time, %s. "+
			"Check its node, and spec.mover.resources.", m.Change.Spec.Pod, maxLostMovers+1, why))
	}
	return m.restartCopy(edits...)
}

// restartCopy gives up the mover, if there is one, and all that it has reported.
func (m *moving) restartCopy(edits ...func(*v1alpha1.CopyStatus)) Action {
	return m.amend(func(s *v1alpha1.VolumeChangeStatus) {
		was := ptr.Deref(s.Copy, v1alpha1.CopyStatus{})
		s.Copy = &v1alpha1.CopyStatus{
			Cold: was.Cold, WhyCold: was.WhyCold, Inspecting: was.Inspecting, LostMovers: was.LostMovers,
			RunAs: was.RunAs, RootDenied: was.RootDenied, SourceFSGroup: was.SourceFSGroup,
		}
		if pod := m.Move.Mover; pod != nil && !m.lost(pod) {
			s.Copy.LostMovers = append(s.Copy.LostMovers, string(pod.UID))
		}
		for _, edit := range edits {
			edit(s.Copy)
		}
	})
}

// moverStuck says why a mover will never start or, if its pod is held, why it will not start soon.
func (m *moving) moverStuck(pod *corev1.Pod) *report.Report {
	if pod.Status.Phase != corev1.PodPending {
		return nil
	}
	var said string
	// refused means that something has said no, and is not merely slow.
	var refused bool
	for _, c := range pod.Status.Conditions {
		if c.Type != corev1.PodScheduled || c.Reason != corev1.PodReasonUnschedulable {
			continue
		}
		// The scheduler gives its reasons only as words.
		said, refused = strings.TrimSuffix(report.Clip(c.Message, report.MaxQuote), "."), m.Now.Sub(c.LastTransitionTime.Time) >= heldSchedulingPatience
		volumes := strings.Contains(said, "volume") || strings.Contains(said, "Volume")
		if volumes && !strings.Contains(said, "unbound immediate") && m.Now.Sub(c.LastTransitionTime.Time) >= schedulingPatience {
			return report.Stall(v1alpha1.ReasonVolumeUnreachable, "The new volumes of pod %s cannot be used where its present ones are (node %q): %s. "+
				"Declare a class that serves that node's zone.", m.Change.Spec.Pod, m.node(), said)
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil {
			said, refused = report.Clip(cmp.Or(waiting.Message, waiting.Reason), report.MaxQuote), slices.Contains(cannotStart, waiting.Reason)
		}
	}
	if failed := m.Move.FailedMounts; len(failed) > 0 && !refused {
		said = oneLine(slices.MaxFunc(failed, func(a, b corev1.Event) int { return cmp.Compare(a.Count, b.Count) }).Message)
	}
	said, waited := cmp.Or(said, "it was not scheduled"), m.Now.Sub(pod.CreationTimestamp.Time)
	switch {
	case m.pod != nil && Holds(m.Change, m.pod) && (refused || waited >= heldStartPatience):
		return report.Stall(v1alpha1.ReasonCopyFailed, "Pod %s was released on its old volumes, because its mover did not start: %s. %s",
			m.Change.Spec.Pod, said, startRemedy)
	case waited >= moverStartPatience:
		return report.Stall(v1alpha1.ReasonCopyFailed, "The mover of pod %s did not start in %s: %s. %s", m.Change.Spec.Pod, moverStartPatience, said, startRemedy)
	}
	return nil
}
