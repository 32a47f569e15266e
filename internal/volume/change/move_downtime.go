package change

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/mover"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
)

const (
	// SwapTime is what a move holds its pod for besides the copying, and moverStartTime what a cold one adds.
	SwapTime       = 3 * time.Second
	MoverStartTime = 5 * time.Second
	// samplePatience is how long a cold copy waits for a new measurement. A kubelet makes one every one to two minutes.
	samplePatience = 3 * time.Minute
	// MinFreePercent of a new volume must stay free, so that the pod can start on it.
	MinFreePercent = 5
)

// Copy is how much a step copies.
type Copy struct {
	Bytes int64 `json:"bytes"`
	// AtMost means that the use is unknown, and Bytes is the capacity.
	AtMost bool `json:"atMost,omitempty"`
	// Cold means that the pod is down for all of the copy.
	Cold bool `json:"cold,omitempty"`

	files   int64
	WhyCold string `json:"-"`
}

// Add counts a claim whose use is nil if it is unknown.
func (c *Copy) Add(claim *corev1.PersistentVolumeClaim, use *v1alpha1.Usage) {
	if use == nil {
		c.Bytes, c.AtMost = c.Bytes+claim.Status.Capacity.Storage().Value(), true
		return
	}
	c.Bytes, c.files = c.Bytes+use.UsedBytes, c.files+use.UsedInodes
}

// longestTime keeps a prediction from overflowing.
const longestTime = 1e9 // seconds

func seconds(n float64) time.Duration {
	return time.Duration(min(n, longestTime) * float64(time.Second))
}

// WholeTime is how long it takes to copy all of it, at the assumed speed.
func (c Copy) WholeTime() time.Duration {
	return seconds((float64(c.Bytes) + float64(c.files)*mover.FileCost) / mover.AssumedBytesPerSecond)
}

func (c Copy) ColdDowntime(policy *v1alpha1.VolumePolicy) time.Duration {
	copying := c.WholeTime()
	if limit := policy.Spec.Mover.Bandwidth; limit != nil {
		copying = max(copying, seconds(float64(c.Bytes)/float64(limit.Value())))
	}
	return (MoverStartTime + copying + SwapTime).Round(time.Second)
}

// ColdObstacle lets a pod that is down already try, where only the capacity speaks against it: such a pod has no statistics.
func (c Copy) ColdObstacle(policy *v1alpha1.VolumePolicy, pod *corev1.Pod, whyCold string) *report.Report {
	downtime := c.ColdDowntime(policy)
	if downtime <= model.MaxDowntime(policy) || (c.AtMost && !model.IsReady(pod)) {
		return nil
	}
	why, remedy := "all of its data is copied while it is stopped"+because(whyCold), "Raise spec.maxDowntime"
	if c.AtMost {
		why += ", and with no statistics its volumes are taken to be full"
	}
	if policy.Spec.Mover.Bandwidth != nil {
		remedy += " or spec.mover.bandwidth"
	}
	return tooLong(policy, pod.Name, downtime, why, remedy+".")
}

func tooLong(policy *v1alpha1.VolumePolicy, pod string, downtime time.Duration, why, remedy string) *report.Report {
	return report.Stall(v1alpha1.ReasonDowntimeTooLong, "Pod %s is not stopped: it would be down for about %s, as %s, and maxDowntime is %s. %s",
		pod, downtime, why, model.MaxDowntime(policy), remedy)
}

// leastData is what a filesystem's files take for certain. Its own structures count as used: up to 2% on a large XFS.
func leastData(use *v1alpha1.Usage) int64 {
	if use == nil {
		return 0
	}
	return max(use.UsedBytes-(use.UsedBytes+use.AvailableBytes)/40, 0)
}

// use is a claim's latest measurement, if it has one that was not made before a time.
func (m *moving) use(claim *corev1.PersistentVolumeClaim, notBefore time.Time) *v1alpha1.Usage {
	sample, known := m.Move.Usage[claim.Name]
	if !known || m.Now.Sub(sample.Time) > model.SampleLifetime || sample.Time.Before(claim.CreationTimestamp.Time) || sample.Time.Add(-sample.Lag).Before(notBefore) {
		return nil
	}
	return OwnUse(claim, &v1alpha1.Usage{UsedBytes: sample.Used, AvailableBytes: sample.Available, UsedInodes: sample.UsedInodes})
}

// OwnUse is nil for a volume that is a directory of a larger filesystem, as on NFS: a kubelet measures all of that.
func OwnUse(claim *corev1.PersistentVolumeClaim, use *v1alpha1.Usage) *v1alpha1.Usage {
	if use == nil || (use.UsedBytes+use.AvailableBytes)/5*4 > claim.Status.Capacity.Storage().Value() {
		return nil
	}
	return use
}

func (m *moving) toCopy(notBefore time.Time) Copy {
	var all Copy
	for _, t := range m.transfers {
		for _, source := range m.sources(t) {
			all.Add(source, m.use(source, notBefore))
		}
	}
	return all
}

// expectedBytes leaves out a source of which only a directory is copied.
func (m *moving) expectedBytes(t transfer) int64 {
	var bytes int64
	for i, source := range m.sources(t) {
		if !m.isFill() || t.From[i].SubPath == "" {
			bytes += leastData(m.use(source, time.Time{}))
		}
	}
	return bytes
}

// downtime predicts how long a move holds its pod. It is zero until that can be said.
func (m *moving) downtime() time.Duration {
	progress, recorded := m.progress(), seconds(float64(m.progress().DowntimeSeconds))
	readyAt, ready := model.ReadySince(m.Move.Mover)
	switch reported := m.Move.Progress; {
	case progress.Cold:
		return m.toCopy(time.Time{}).ColdDowntime(m.Policy)
	case !progress.CaughtUp || !ready:
		return 0
	case reported != nil:
		return (cmp.Or(seconds(float64(reported.FinalMillis)/1000), lengthOfPass(reported)) + SwapTime).Round(time.Second)
	default:
		// With no word from the mover, all that is known is that no pass has taken longer than all of them.
		return cmp.Or(recorded, max(readyAt.Sub(m.Move.Mover.CreationTimestamp.Time), 0)+SwapTime)
	}
}

// lengthOfPass is how long a pass has taken so far.
func lengthOfPass(p *mover.Progress) time.Duration {
	return seconds(float64(p.Bytes) / float64(max(p.BytesPerSecond, 1)))
}

func (m *moving) showDowntime() (Action, bool) {
	predicted := int64(m.downtime().Seconds())
	if predicted == m.progress().DowntimeSeconds {
		return Action{}, false
	}
	return m.amend(func(s *v1alpha1.VolumeChangeStatus) { s.Copy.DowntimeSeconds = predicted }), true
}

// downtimeObstacle keeps a pod running whose move would not be done within maxDowntime.
func (m *moving) downtimeObstacle() *report.Report {
	// Data may have been loaded just before the edit.
	fresh := m.toCopy(m.Change.CreationTimestamp.Time)
	cold, why := m.progress().Cold, m.progress().WhyCold
	if m.Change.Status.Copy == nil {
		why = m.whyCold()
		cold = why != ""
	}
	if !cold {
		return m.warmObstacle()
	}
	if refusal := MustStayWarm(m.Policy, m.pod, why); refusal != nil {
		return refusal
	}
	obstacle := fresh.ColdObstacle(m.Policy, m.pod, why)
	switch {
	case obstacle == nil || !fresh.AtMost:
		return obstacle
	case m.Now.Sub(m.Change.CreationTimestamp.Time) < samplePatience:
		return report.Progressing("Waiting for a new measurement of the volumes of pod %s, to predict its downtime.", m.pod.Name)
	}
	return m.toCopy(time.Time{}).ColdObstacle(m.Policy, m.pod, why)
}

func (m *moving) warmObstacle() *report.Report {
	switch downtime := m.downtime(); {
	case downtime <= model.MaxDowntime(m.Policy):
		return nil
	case m.Move.Progress == nil:
		return tooLong(m.Policy, m.pod.Name, downtime, "far as can be told with no answer from its mover's log",
			"Raise spec.maxDowntime, or let the API server reach the kubelet.")
	default:
		return tooLong(m.Policy, m.pod.Name, downtime, "the last pass reads every file that is being written, whole",
			"Raise spec.maxDowntime, or wait: it goes on by itself once the pod writes less.")
	}
}

// overruns finds a copy under a hold that is plainly too slow, so that the pod need not sit out maxDowntime for nothing.
func (m *moving) overruns(left time.Duration) *report.Report {
	p, limit := m.Move.Progress, model.MaxDowntime(m.Policy)
	if p == nil || p.BytesPerSecond <= 0 || m.progress().CaughtUp {
		return nil
	}
	measured, needed := lengthOfPass(p), seconds(float64(p.SecondsLeft))
	if measured < min(max(limit/20, 2*time.Second), 30*time.Second) || needed/5*4 <= left {
		return nil
	}
	return report.Stall(v1alpha1.ReasonDowntimeTooLong, "Pod %s was released on its old volumes, because its copy needed another %s and maxDowntime is %s. "+
		"Raise spec.maxDowntime.", m.Change.Spec.Pod, needed, limit)
}

// timedOut tells a copy that was too slow, and would be so again, from a delay that may pass.
func (m *moving) timedOut() *report.Report {
	reason, pod := v1alpha1.ReasonDowntimeExceeded, m.Move.Mover
	if pod != nil && pod.Status.Phase == corev1.PodRunning && (m.finalPassOrdered() || !m.progress().CaughtUp) {
		reason = v1alpha1.ReasonDowntimeTooLong
	}
	return report.Stall(reason, "Pod %s did not stop and get its new volumes within maxDowntime (%s), and was released on the old ones. "+
		"Check its node, or raise spec.maxDowntime.", m.Change.Spec.Pod, model.MaxDowntime(m.Policy))
}
