package need

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
)

// longBackOff is worth a new pod. It also keeps an eviction well clear of the container's next start.
const longBackOff = 30 * time.Second

func ExpandsOnline(c model.Classes, n Need) bool {
	return c.Expands(n.Claim) && c.GrowsOnlineFor(n.Volume, c.Of(n.Claim))
}

// Watched reports whether autoGrow looks after the claim now.
func (n Need) Watched() bool {
	return n.Volume.AutoGrow != nil && !n.Idle && n.Claim.DeletionTimestamp == nil && n.Claim.Status.Phase == corev1.ClaimBound
}

func (n Need) HasDeclared() bool { return n.Claim.Status.Capacity.Storage().Cmp(n.Declared) >= 0 }

// TowardsTarget is a claim's way to the size that autoGrow has chosen, whatever is declared. With no such size, it has grown.
func (n Need) TowardsTarget(pod *corev1.Pod) model.Growth {
	return model.GrowthOf(n.Claim, model.Volume{AutoGrow: n.Volume.AutoGrow}.SizeFor(n.Claim), pod)
}

func (n Need) FillsUp() bool { return n.TowardsTarget(nil).Stage != model.Grown }

// Alone reports whether a claim's target is to have a restart to itself.
func (n Need) Alone() bool {
	target, _ := model.AutoTargetOf(n.Claim)
	return target.Alone && n.FillsUp()
}

// restartInstead has a claim grow to its target where it is, if that takes a restart which is allowed.
func (a *Assessment) restartInstead(n *Need) {
	if !n.Watched() || !n.FillsUp() {
		return
	}
	inPlace := Need{Growth: n.TowardsTarget(a.Pod), Claim: n.Claim, Volume: n.Volume, Declared: n.Declared}
	if a.chooseWay(&inPlace); inPlace.Way == v1alpha1.ExpansionOffline {
		*n = inPlace
	}
}

// BacksOff reports whether a container has not been tried since autoGrow grew a claim of its pod, and will not be soon.
// Below allow: Restart, nothing of the pod may be running. A pod that would return on another template is left alone.
func (a *Assessment) BacksOff(now time.Time) bool {
	pod, needs := a.Pod, a.Needs
	if !model.OnNode(pod) || model.IsReady(pod) || !a.Wanted || !a.Current || slices.ContainsFunc(needs, Need.FillsUp) {
		return false
	}
	containers := model.ContainerStatuses(pod)
	return slices.ContainsFunc(needs, func(n Need) bool {
		_, grew := model.OwnGrowth(n.Claim)
		grewAt := model.LastResized(n.Claim)
		return grew && n.Watched() && pod.CreationTimestamp.Time.Before(grewAt) &&
			(model.MayRestart(a.Policy, n.Volume.Name) || !slices.ContainsFunc(containers, model.IsRunning)) &&
			slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool {
				last := c.LastTerminationState.Terminated
				return last != nil && last.StartedAt.Time.Before(grewAt) && last.FinishedAt.Add(backOffOf(c)).Sub(now) > longBackOff
			})
	})
}

// backOffOf reads "back-off 2m40s restarting failed container…", the only place where a kubelet says how long it waits.
func backOffOf(c corev1.ContainerStatus) time.Duration {
	if c.State.Waiting == nil || c.State.Waiting.Reason != "CrashLoopBackOff" {
		return 0
	}
	text, _, _ := strings.Cut(strings.TrimPrefix(c.State.Waiting.Message, "back-off "), " ")
	delay, _ := time.ParseDuration(text) // Other words leave the pod to its kubelet.
	return delay
}
