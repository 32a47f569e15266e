package plan_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change"
	"stowage.dev/stowage/internal/volume/change/step"
)

// first is the change that the tables here decide on.
const first = "db-2-1"

const cancelled = "Record Cancelled Cancelled"

type changeCase struct {
	given given
	// want is the action, as describeAction puts it, and says is part of the message that it records.
	want, says string
}

func runChangeCases(t *testing.T, cases map[string]changeCase) {
	t.Helper()
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, test.given...)
			c.guardInputs = true
			next := guarded(c, c.changeState(&c.db().Changes[0]), change.Next)
			message := report.Of(next.Status.Conditions).Message
			if got := describeAction(next); got != test.want || !strings.Contains(message, test.says) {
				t.Errorf("got %s: %q\nwant %s: %q\n%s", got, message, test.want, test.says, c)
			}
		})
	}
}

func editChange(change func(*v1alpha1.VolumeChange)) edit {
	return func(c *cluster) { change(c.change(first)) }
}

// The states of the first change.
var (
	onlinePending = all(grow, planned)
	onlineGrowing = all(grow, reached(first, "Growing"))
	onlineAsked   = all(onlineGrowing, stepped(1))

	offlinePending = all(growOffline, planned)
	evicting       = all(growOffline, reached(first, "Evicting"))
	held           = all(evicting, stepped(1))
	detaching      = all(held, stepped(2))
	heldGrowing    = all(growOffline, reached(first, "Growing"))
	heldAsked      = all(heldGrowing, stepped(1))
	resuming       = all(growOffline, reached(first, "Resuming"), stepped(1))
	remounted      = all(resuming, podReplaced("db-2"), kubeletActs("db-2"), kubeletActs("db-2"))
)

func TestOnlineSteps(t *testing.T) {
	const claim = "data-db-2"
	nudged := all(onlineAsked, diskGrew(claim), stepped(1))
	runChangeCases(t, map[string]changeCase{
		"a dry run comes first":         {given{onlinePending}, "Probe data-db-2=2Gi", ""},
		"the step is recorded":          {given{onlinePending, accepted}, "Record Growing Progressing", "data-db-2 to 2Gi"},
		"and then taken":                {given{onlineGrowing}, "Request data-db-2=2Gi", ""},
		"the driver takes its time":     {given{onlineAsked, after(10 * time.Minute)}, "Wait", ""},
		"it never answers":              {given{onlineAsked, after(15 * time.Minute)}, "Record Growing ExpansionFailed", "resizer"},
		"it fails only in an event":     {given{onlineAsked, resizerEvent("VolumeResizeFailed", "the pool is full"), aPollLater}, "Record Growing ExpansionFailed", "the pool is full"},
		"that event is an old one":      {given{resizerEvent("VolumeResizeFailed", "full"), after(time.Minute), onlineAsked, aPollLater}, "Wait", ""},
		"it is trying again":            {given{onlineAsked, resizerEvent("VolumeResizeFailed", "full"), after(time.Second), resizerEvent("Resizing", ""), aPollLater}, "Wait", ""},
		"the kubelet is nudged":         {given{onlineAsked, diskGrew(claim)}, "Nudge db-2 data=2Gi", ""},
		"once":                          {given{onlineAsked, diskGrew(claim), stepped(1)}, "Wait", ""},
		"the kubelet takes its time":    {given{nudged, after(14 * time.Minute)}, "Wait", ""},
		"it gives up without a word":    {given{nudged, after(15 * time.Minute)}, "Record Growing ExpansionFailed", "delete pod db-2"},
		"it says that it is at work":    {given{nudged, kubeletActs("db-2"), after(15 * time.Minute)}, "Wait", ""},
		"a new pod has its own time":    {given{nudged, after(15 * time.Minute), editPod("db-2", func(p *corev1.Pod) { p.CreationTimestamp.Time = p.CreationTimestamp.AddDate(1, 0, 0) })}, "Wait", ""},
		"the pod has yet to mount it":   {given{nudged, after(15 * time.Minute), editPod("db-2", func(p *corev1.Pod) { p.Status = corev1.PodStatus{Phase: corev1.PodPending} })}, "Wait", ""},
		"the capacity is there":         {given{onlineAsked, grownTo("2Gi", claim)}, "Record Succeeded Satisfied", "Grew data-db-2 to 2Gi."},
		"no pod is there to mount it":   {given{onlineAsked, diskGrew(claim), podGone("db-2")}, "Record Succeeded Satisfied", "when a pod mounts it"},
		"an ended change stays so":      {given{grow, reached(first, "Succeeded"), paused(true)}, "Wait", ""},
		"the quota refuses the dry run": {given{onlinePending, refused("QuotaExceeded")}, "Record Pending QuotaExceeded", ""},
		"it refuses again":              {given{onlinePending, refused("QuotaExceeded"), stepped(1), after(time.Minute)}, "Wait", ""},
		"the request itself is refused": {given{onlineGrowing, refused("RequestRefused")}, "Record Pending RequestRefused", ""},
		"the driver fails":              {given{onlineAsked, driverSaid(claim, "on fire")}, "Record Failed ExpansionFailed", "on fire"},
		"it fails with no words": {
			given{onlineAsked, driverSaid(claim, "x"), editClaim(claim, func(c *corev1.PersistentVolumeClaim) { c.Status.Conditions[1].Message = "" })},
			"Record Failed ExpansionFailed", "ControllerResizeError",
		},
		"the node fails": {
			given{onlineAsked, diskGrew(claim), stepped(1), nodeSaid(claim, corev1.PersistentVolumeClaimNodeResizeInProgress, "bad block")},
			"Record Failed ExpansionFailed", "bad block",
		},
		"a cluster that tracks no allocation": {given{onlineAsked, diskGrew(claim), untracked(claim)}, "Nudge db-2 data=2Gi", ""},
		"there an error ends nothing, as the next try erases it": {
			given{onlineAsked, driverSaid(claim, "on fire"), untracked(claim)}, "Wait", "",
		},
		"the size is taken back in time":   {given{onlineGrowing, resize("data", "1Gi")}, cancelled, "has changed"},
		"the size is raised in time":       {given{onlineGrowing, resize("data", "3Gi")}, cancelled, "has changed"},
		"it is raised after the request":   {given{onlineAsked, resize("data", "3Gi"), diskGrew(claim)}, "Nudge db-2 data=2Gi", ""},
		"a larger request by hand is kept": {given{onlineGrowing, askedByHand(claim, "5Gi")}, "Wait", ""},
		"the class goes":                   {given{onlineGrowing, classGone(online)}, cancelled, ""},
		"the class turns out offline":      {given{onlineAsked, annotateClass(online, "Offline")}, cancelled, "needs a restart"},
	})
}

func TestStepsUpToTheEviction(t *testing.T) {
	runChangeCases(t, map[string]changeCase{
		"a dry run comes first":      {given{offlinePending}, "Probe data-db-2=2Gi db-2", ""},
		"the step is recorded":       {given{offlinePending, accepted}, "Record Evicting Progressing", "db-2"},
		"the hold comes before":      {given{evicting}, "Hold db-2", ""},
		"the eviction":               {given{held}, "Evict db-2", ""},
		"the pod terminates":         {given{held, stepped(1)}, "Record Detaching Progressing", ""},
		"the quota would refuse":     {given{offlinePending, refused("QuotaExceeded")}, "Record Pending QuotaExceeded", ""},
		"a budget would refuse":      {given{offlinePending, refused("DisruptionBlocked")}, "Record Pending DisruptionBlocked", ""},
		"a budget refuses after all": {given{held, refused("DisruptionBlocked")}, "Record Pending DisruptionBlocked", ""},
		"a sibling has failed":       {given{offlinePending, crashLoops("db-0")}, "Record Pending DisruptionBlocked", "db-0"},
		"it fails at the last step":  {given{held, crashLoops("db-0")}, "Record Pending DisruptionBlocked", "db-0"},
		"both are down anyway":       {given{held, crashLoops("db-0"), crashLoops("db-2")}, "Evict db-2", ""},
		"a rollout has begun":        {given{held, newImage}, "Record Pending Progressing", "rollout"},
		"the pod is being deleted":   {given{evicting, podDeleted("db-2")}, "Record Pending Progressing", "to run pod db-2"},
		"the pod was replaced":       {given{evicting, podReplaced("db-2"), kubeletActs("db-2")}, "Record Pending Progressing", "replaced"},
		"the pod is gone":            {given{evicting, podGone("db-2")}, "Record Pending Progressing", "replaced"},
		"a second edit arrives":      {given{held, resize("data", "3Gi")}, cancelled, "has changed"},
		"the size is taken back":     {given{held, resize("data", "1Gi")}, cancelled, "has changed"},
		"the claim has grown":        {given{held, grownTo("2Gi", "data-db-2")}, cancelled, "need a different change"},
		"another volume is edited": {
			given{onClass("data", offline), onClass("wal", offline), grow, planned, resize("wal", "2Gi")}, cancelled, "need a different change",
		},
		"a filesystem is growing": {
			given{onClass("data", offline), onClass("wal", online), grow, planned, resize("wal", "2Gi"), asked("wal-db-2", "2Gi"),
				diskGrew("wal-db-2"), nodeSaid("wal-db-2", corev1.PersistentVolumeClaimNodeResizeInProgress, "")},
			"Record Pending Progressing", "wal-db-2 to finish growing",
		},
	})
}

func resizerEvent(reason, message string) edit {
	return func(c *cluster) {
		c.events = append(c.events, corev1.Event{
			InvolvedObject: corev1.ObjectReference{UID: c.claim("data-db-2").UID}, Reason: reason, Message: message, LastTimestamp: c.time(),
		})
	}
}

var aPollLater = after(5 * time.Second)

func TestEventsAreReadOnlyWhileTheDriverIsAwaited(t *testing.T) {
	const claim = "data-db-2"
	for name, test := range map[string]struct {
		given given
		reads bool
	}{
		"the driver is slow":           {given{onlineAsked, aPollLater}, true},
		"it is slow with the pod held": {given{heldAsked, aPollLater}, true},
		"it has only just been asked":  {given{onlineAsked}, false},
		"the change had a long queue":  {given{onlineGrowing, aPollLater}, false},
		"only the filesystem is left":  {given{onlineAsked, diskGrew(claim), aPollLater}, false},
		"the claim has grown":          {given{onlineAsked, grownTo("2Gi", claim), aPollLater}, false},
	} {
		c := newCluster(t, test.given...)
		if reads := change.ReadsResizerEvents(c.change(first), c.claim(claim), c.now); reads != test.reads {
			t.Errorf("%s: got %t, want %t", name, reads, test.reads)
		}
	}
}

func detached(c *cluster) { clear(c.played[c.db()].attachments) }

func TestStepsWhileThePodIsHeld(t *testing.T) {
	const claim, limit = "data-db-2", 15 * time.Minute
	erring := all(heldAsked, driverSaid(claim, "on fire"))
	backedOff := all(growOffline, asked(claim, "2Gi"), driverSaid(claim, "in use"), resizerStopped(true), reached(first, "Growing"))
	runChangeCases(t, map[string]changeCase{
		"the pod still runs":           {given{detaching, detached}, "Wait", ""},
		"the volume is still attached": {given{detaching, kubeletActs("db-2")}, "Wait", ""},
		"a forced delete proves nothing": {
			given{detaching, detached, editPod("db-2", func(p *corev1.Pod) { p.DeletionGracePeriodSeconds = new(int64(0)) })}, "Wait", "",
		},
		"it has stopped and detached": {given{detaching, kubeletActs("db-2"), detached}, "Record Growing Progressing", ""},
		"the claim is asked":          {given{heldGrowing}, "Request data-db-2=2Gi", ""},
		"the driver is at work":       {given{heldAsked, after(limit - time.Minute)}, "Wait", ""},
		"only the filesystem is left": {given{heldAsked, diskGrew(claim)}, "Record Resuming Progressing", ""},
		"even at the last moment":     {given{heldAsked, diskGrew(claim), after(limit)}, "Record Resuming Progressing", ""},

		"a raised size does not waste the restart": {given{heldGrowing, resize("data", "3Gi")}, "Request data-db-2=2Gi", ""},
		"a lowered size is not overshot":           {given{heldGrowing, resize("data", "1536Mi")}, cancelled, "has changed"},
		"the request is refused":                   {given{heldGrowing, refused("QuotaExceeded")}, "Record Failed QuotaExceeded", ""},
		"the hold is removed by hand": {
			given{heldAsked, editPod("db-2", func(p *corev1.Pod) { p.Finalizers = nil })}, "Record Failed DowntimeExceeded", "Something else released",
		},
		"a second short of maxDowntime":     {given{detaching, after(limit - time.Second)}, "Wait", ""},
		"the pod never stops":               {given{detaching, after(limit)}, "Record Failed DowntimeExceeded", "did not stop"},
		"the resizer never answers":         {given{heldAsked, after(limit)}, "Record Failed DowntimeExceeded", "resizer"},
		"the policy has a limit of its own": {given{heldAsked, maxDowntime(time.Minute), after(time.Minute)}, "Record Failed DowntimeExceeded", "(1m0s)"},

		"a first error is retried":    {given{erring}, "Wake data-db-2=2Gi", ""},
		"but not in a loop":           {given{erring, stepped(1), after(3 * time.Second)}, "Wait", ""},
		"and then again":              {given{erring, stepped(1), after(4 * time.Second)}, "Wake data-db-2=2Gi", ""},
		"an error that lasts ends it": {given{erring, after(10 * time.Second)}, "Record Failed ExpansionFailed", "on fire"},
		"so does one that is only an event": {
			given{heldAsked, resizerEvent("VolumeResizeFailed", "the pool is full"), after(10 * time.Second)}, "Record Failed ExpansionFailed", "the pool is full",
		},
		"but not a call that timed out": {
			given{heldAsked, resizerEvent("VolumeResizeFailed", "rpc error: code = DeadlineExceeded"), after(time.Minute)}, "Wait", "",
		},
		"an impossible size at once":    {given{heldAsked, driverCalledImpossible(claim)}, "Record Failed ExpansionFailed", "too large"},
		"an error from before the hold": {given{backedOff, after(time.Minute)}, "Wake data-db-2=2Gi", ""},
		"it never ends the change":      {given{backedOff, stepped(1), after(time.Minute)}, "Wait", ""},
		"nor one before a slow attempt": {given{erring, stepped(1), after(time.Second), driverAsked(claim), after(time.Minute)}, "Wait", ""},
	})
}

func maxDowntime(limit time.Duration) edit {
	return editPolicy(func(p *v1alpha1.VolumePolicySpec) { p.MaxDowntime = &metav1.Duration{Duration: limit} })
}

func TestStepsAfterTheRelease(t *testing.T) {
	const claim, succeeded = "data-db-2", "Record Succeeded Satisfied"
	nodeError := nodeSaid(claim, corev1.PersistentVolumeClaimNodeResizeInProgress, "bad block")
	mounting := all(resuming, podReplaced("db-2"), kubeletActs("db-2"))
	runChangeCases(t, map[string]changeCase{
		"the pod is away":                   {given{resuming, podGone("db-2")}, "Wait", ""},
		"it is Ready on the old size":       {given{mounting}, "Nudge db-2 data=2Gi", ""},
		"it is Ready on the new size":       {given{remounted}, succeeded, "data-db-2 to 2Gi"},
		"it is not Ready":                   {given{remounted, crashLoops("db-2")}, "Wait", ""},
		"and stays so":                      {given{remounted, crashLoops("db-2"), after(15 * time.Minute)}, "Record Resuming PodNotReady", "db-2"},
		"it may need the next size":         {given{remounted, crashLoops("db-2"), resize("data", "3Gi")}, succeeded, ""},
		"it was not Ready before either":    {given{growOffline, crashLoops("db-2"), reached(first, "Resuming"), grownTo("2Gi", claim)}, succeeded, ""},
		"its kubelet fails":                 {given{mounting, after(time.Second), nodeError}, "Record Failed ExpansionFailed", "bad block"},
		"only the old pod's kubelet did":    {given{resuming, nodeError, after(time.Second), stillScheduled("db-2")}, "Wait", ""},
		"the disk took an earlier request":  {given{overtaken, podReplaced("db-2"), kubeletActs("db-2"), kubeletActs("db-2")}, cancelled, "data-db-2"},
		"and the rest is refused as in use": {given{overtaken, restRefused}, cancelled, "data-db-2"},
	})
}

// overtaken has the resizer carry out an earlier, smaller request as soon as the volume is free.
var overtaken = all(growOffline, asked("data-db-2", "1536Mi"), reached(first, "Resuming"))

// restRefused has the later request reach the driver only once the pod is back, ahead of the operator's next look.
var restRefused = all(asked("data-db-2", "2Gi"), podReplaced("db-2"), kubeletActs("db-2"), kubeletActs("db-2"),
	driverSaid("data-db-2", "the volume is in use"))

func stillScheduled(pod string) edit {
	return all(podReplaced(pod), editPod(pod, func(p *corev1.Pod) { p.Spec.NodeName = "node" }))
}

func TestAChangeIsCarriedOutOnlyAsFarAsItsPolicyAsks(t *testing.T) {
	runChangeCases(t, map[string]changeCase{
		"its name is another pod's": {given{onlinePending, editChange(func(c *v1alpha1.VolumeChange) { c.Name = "db-0-1" })}, cancelled, "its name"},
		"it asks for more": {
			given{onlinePending, editChange(func(c *v1alpha1.VolumeChange) { c.Spec.Claims[0].Size = resource.MustParse("1Ti") })}, cancelled, "has changed",
		},
		"it asks for more while the pod is held": {
			given{heldGrowing, editChange(func(c *v1alpha1.VolumeChange) { c.Spec.Claims[0].Size = resource.MustParse("1Ti") })}, cancelled, "has changed",
		},
		"it asks for a needless restart": {
			given{onlinePending, editChange(func(c *v1alpha1.VolumeChange) { c.Spec.Expansion = "Offline" })}, cancelled, "",
		},
		"it names another claim": {
			given{onlinePending, editChange(func(c *v1alpha1.VolumeChange) { c.Spec.Claims[0].Name = "data-db-0" })}, cancelled, "data-db-2 is gone",
		},
		"it names no volume of the set": {
			given{onlinePending, editChange(func(c *v1alpha1.VolumeChange) { c.Spec.Claims[0].Volume = "wal" })}, cancelled, "wal-db-2 is gone",
		},
		"its claim was made again": {
			given{onlineGrowing, editClaim("data-db-2", func(c *corev1.PersistentVolumeClaim) { c.UID = "another" })}, cancelled, "is gone",
		},
		"its status has no hold": {given{heldGrowing, editChange(func(c *v1alpha1.VolumeChange) { c.Status.Hold = nil })}, cancelled, "no held pod"},
		"its hold has no time":   {given{heldGrowing, editChange(func(c *v1alpha1.VolumeChange) { c.Status.Hold.Since = nil })}, cancelled, "no time"},
	})
}

func TestAChangeEndsWhenItsPolicyOrSetIsGone(t *testing.T) {
	c := newCluster(t, heldAsked)
	noPolicy, noSet := c.changeState(c.change(first)), c.changeState(c.change(first))
	noPolicy.Policy, noSet.Target = nil, nil
	for says, observed := range map[string]step.State{"policy is gone": noPolicy, "StatefulSet is gone": noSet} {
		next := change.Next(observed)
		if got := describeAction(next); got != cancelled {
			t.Errorf("its %s: got %s", says, got)
		}
		expectReport(t, report.Of(next.Status.Conditions), "Cancelled", says)
	}
}

func TestAHoldLastsOnlyWhileItsChangeNeedsIt(t *testing.T) {
	c := newCluster(t, heldAsked)
	pod := c.pod("db-2")
	var holding []v1alpha1.Step
	for _, step := range []v1alpha1.Step{"Pending", "Evicting", "Detaching", "Growing", "Resuming", "Succeeded", "Failed", "Cancelled"} {
		vc := c.change(first).DeepCopy()
		if vc.Status.Step = step; change.Holds(vc, pod) {
			holding = append(holding, step)
		}
	}
	if want := []v1alpha1.Step{"Evicting", "Detaching", "Growing"}; !slices.Equal(holding, want) {
		t.Errorf("holds in %v, want %v", holding, want)
	}

	deleting, ofAnotherPod := c.change(first).DeepCopy(), c.change(first).DeepCopy()
	deleting.DeletionTimestamp, ofAnotherPod.Status.Hold.PodUID = new(c.time()), "another"
	for name, vc := range map[string]*v1alpha1.VolumeChange{"gone": nil, "being deleted": deleting, "for another pod": ofAnotherPod} {
		if change.Holds(vc, pod) {
			t.Errorf("a change that is %s holds the pod", name)
		}
	}
}

// No event tells of a deadline, a quota or a budget, so a wait without a recheck would last for ever.
func TestWaitsThatNoEventEndsAreRechecked(t *testing.T) {
	for name, test := range map[string]struct {
		given given
		want  time.Duration
	}{
		"for a quota":             {given{onlinePending, refused("QuotaExceeded"), stepped(1)}, 5 * time.Second},
		"for the pod to stop":     {given{detaching, after(5 * time.Minute)}, 10 * time.Minute},
		"for the resizer":         {given{detaching, kubeletActs("db-2"), detached, stepped(2), after(5 * time.Minute)}, 5 * time.Second},
		"for the next wake":       {given{heldAsked, driverSaid("data-db-2", "no"), stepped(1), after(time.Second)}, 3 * time.Second},
		"for the pod to be Ready": {given{resuming, after(5 * time.Minute)}, 10 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, test.given...)
			if next := change.Next(c.changeState(c.change(first))); next.Verb != step.Wait || next.RecheckAfter != test.want {
				t.Errorf("got %s and a recheck after %s, want a Wait of %s", describeAction(next), next.RecheckAfter, test.want)
			}
		})
	}
	t.Run("for minReadySeconds", func(t *testing.T) {
		if got := decided(t, given{growOffline, minReady, reached(first, "Succeeded")}).RecheckAfter; got != 5*time.Second {
			t.Errorf("recheck after %s, want 5s", got)
		}
	})
}
