package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/kit/release"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
)

// record notes what only a quorum can tell. Without one, the last roster stays.
func (c *cluster) record() {
	if c.spec.Restore == nil && len(c.status.Founders) == 0 {
		c.status.Restored = nil
	}
	if c.Leader == nil {
		for i, known := range c.status.Members {
			if known.Role != v1alpha1.EtcdLearner {
				c.status.Members[i].Role = v1alpha1.EtcdDown
			}
		}
		return
	}
	c.status.ClusterID, c.status.Members = c.Leader.Server.Cluster.String(), nil
	if pick.First(c.Members, func(m *Member) bool { return c.founder(m) && c.listed(m) }) == nil {
		c.status.Founders = nil
	}
	for _, m := range pick.Where(c.Members, c.listed) {
		row := v1alpha1.EtcdMember{Name: m.Name, ID: c.entries[m].ID.String(), Role: c.role(m), Leaving: c.surplus(m)}
		if c.follows(m) {
			row.Version, row.QuotaBytes = m.Server.Version, m.Server.Quota
		}
		c.status.Members = append(c.status.Members, row)
	}
	// A new cluster takes a few seconds to write the version of its data.
	if data := c.Leader.Server.DataVersion; contract.CanRun(data, data) == nil {
		c.status.Version = data.String()
	}
	c.status.Version = cmp.Or(c.status.Version, release.Parse(c.Leader.Server.Version).String())
}

// onRecord reports whether the stored status has the present roster. The voters change only then, so that it is never
// more than one change behind when it has to tell whether a quorum is lost.
func (c *cluster) onRecord() bool {
	stored := c.Cluster.Status
	return len(stored.Founders) == len(c.status.Founders) && slices.EqualFunc(stored.Members, c.status.Members, func(a, b v1alpha1.EtcdMember) bool {
		return a.ID == b.ID && a.Leaving == b.Leaving && (a.Role == v1alpha1.EtcdLearner) == (b.Role == v1alpha1.EtcdLearner)
	})
}

func (c *cluster) role(m *Member) v1alpha1.EtcdRole {
	switch {
	case m == c.Leader:
		return v1alpha1.EtcdLeader
	case c.entries[m].Learner:
		return v1alpha1.EtcdLearner
	case c.follows(m):
		return v1alpha1.EtcdFollower
	}
	return v1alpha1.EtcdDown
}

func (c *cluster) summary() v1alpha1.EtcdSummary {
	summary := v1alpha1.EtcdSummary{Members: fmt.Sprintf("%d/%d", len(pick.Where(c.voters, c.serves)), c.spec.Members)}
	if c.spec.Storage.Persistent() {
		summary.Disks = fmt.Sprintf("%d/%d", len(pick.Where(pick.Where(c.Members, c.wanted), c.sized)), c.spec.Members)
	}
	return summary
}

// troubles prefers a known cause to a member that has merely waited too long, as that is often the other's victim.
func (c *cluster) troubles() finding {
	members := pick.Where(c.present, func(m *Member) bool { return (c.wanted(m) || c.listed(m) || c.Leader == nil) && !c.serves(m) })
	var waiting *report.Report
	for _, explain := range []func(*Member) *report.Report{c.failure, c.silence, c.delay} {
		for _, m := range members {
			said := explain(m)
			if said != nil && said.Stalled {
				return say(said)
			}
			waiting = cmp.Or(waiting, said)
		}
		if waiting != nil {
			break
		}
	}
	return say(waiting)
}

// failure is a reason, known to the kubelet or the agent, why a pod's etcd or another of its containers does not run.
func (c *cluster) failure(m *Member) *report.Report {
	if m.Agent == nil || (m.Agent.Failure == "" && m.Agent.Unsupported == "") {
		if m.Pod != nil {
			if trouble := workload.PodTrouble(m.Pod, m.Pod.CreationTimestamp.Time); trouble != nil && trouble.Stalled {
				return trouble
			}
		}
		return nil
	}
	words := strings.TrimSuffix(report.Clip(m.Agent.Failure, report.MaxQuote), ".")
	switch {
	case m.Agent.Unsupported != "":
		return report.Stall(v1alpha1.ReasonUnsupportedVersion, "Pod %s does not start its server, because %s. Correct spec.image.", m.Name, m.Agent.Unsupported)
	case strings.Contains(words, "no space left"):
		return report.Stall(v1alpha1.ReasonDiskFull, "The volume of %s is full. Raise spec.storage.size.", m.Name)
	case slices.ContainsFunc([]string{"flag", "invalid value", "invalid boolean"}, func(sign string) bool { return strings.Contains(words, sign) }):
		return report.Stall(v1alpha1.ReasonInvalidSetting, "etcd does not start in pod %s: %s. Correct spec.config.", m.Name, words)
	}
	return report.Stall(v1alpha1.ReasonServerDown, "etcd keeps failing in pod %s: %s. Correct spec.config if that is the cause. "+
		"If the member's data is damaged and the others serve, delete its PVC and pod, and it joins again.", m.Name, words)
}

func (c *cluster) silence(m *Member) *report.Report {
	if m.Pod == nil {
		return report.Progressing("Waiting for pod %s.", m.Name)
	}
	if m.Agent != nil && m.stays() {
		return nil
	}
	if trouble := workload.PodTrouble(m.Pod, c.Now); trouble != nil {
		return trouble
	}
	if c.overdue(m) {
		return report.Stall(v1alpha1.ReasonServerDown, "Pod %s does not answer. Bring its node back, or let the operator reach its ports %d and %d: "+
			"`kubectl get networkpolicies` lists what may block them.",
			m.Name, contract.ClientPort, contract.AgentPort)
	}
	return report.Progressing("Waiting for pod %s to answer.", m.Name)
}

func (c *cluster) delay(m *Member) *report.Report {
	switch {
	case c.Leader != nil && m.Server != nil && m.Server.Cluster != c.Leader.Server.Cluster:
		return report.Stall(v1alpha1.ReasonForeignData, "Pod %s has the data of another cluster, %s. Delete its PVC and the pod, and it joins again.", m.Name, m.Server.Cluster)
	case m.hasData() && !c.entries[m].Learner && c.overdue(m):
		return report.Stall(v1alpha1.ReasonServerDown, "Member %s is running but does not serve requests. Let the pods find each other in DNS and reach port %d. `kubectl logs %[1]s` says which it cannot reach.",
			m.Name, contract.PeerPort)
	}
	return report.Progressing("Waiting for %s to serve.", m.Name)
}

// overdue also asks that nothing else has happened for a while, since a pod that has long been Ready may be the one that
// is silent, and one may have waited long for its turn to join.
func (c *cluster) overdue(m *Member) bool {
	stalled := report.Of(c.status.Conditions).Reason == v1alpha1.ReasonServerDown
	return c.Now.Sub(workload.ReadyCondition(m.Pod).LastTransitionTime.Time) > workload.StallAfter && (stalled || c.Waited > workload.StallAfter)
}
