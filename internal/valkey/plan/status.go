package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/manifest"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/internal/workload"
)

// conclude gives the first stall or, failing that, what is under way and what that waits for.
func (c *cluster) conclude() report.Report {
	var troubles []*report.Report
	// Those that answer are often waiting for one that does not.
	for _, m := range append(pick.Where(c.Members, func(m *Member) bool { return !answers(m) }), c.answering...) {
		troubles = append(troubles, c.trouble(m))
	}
	all := slices.DeleteFunc(slices.Concat([]*report.Report{c.Blocked}, c.reports, troubles), func(r *report.Report) bool { return r == nil })
	if stall := pick.First(all, func(r *report.Report) bool { return r.Stalled }); stall != nil {
		return *stall
	}
	disks := c.diskReport()
	if disks != nil && disks.Stalled {
		return *disks
	}
	if trouble := cmp.Or(troubles...); trouble != nil && trouble != all[0] {
		return *report.Progressing("%s %s", all[0].Message, trouble.Message)
	}
	return *cmp.Or(cmp.Or(all...), c.unsettled(), disks, c.unfinishedChange(), workload.AutoGrowReport(c.Policy, storageFields), &report.Report{
		Reason: v1alpha1.ReasonSatisfied, Message: "Every slot is served, every replica is in sync, and every disk has its size.",
	})
}

func (c *cluster) unsettled() *report.Report {
	strays := slices.ContainsFunc(c.answering, func(m *Member) bool { return len(m.Server.View) != len(c.Members) || !m.Server.ClusterUp })
	if len(c.steps) > 0 || !c.complete() || !c.covered() || !c.agreed() || strays {
		return report.Progressing("Waiting for the servers to agree on the cluster.")
	}
	return nil
}

// unfinishedChange covers a policy that is Ready before its change is seen to end, and so before a stand-in has gone.
func (c *cluster) unfinishedChange() *report.Report {
	if due := pick.Where(c.Members, func(m *Member) bool { return c.change(m) != nil }); len(due) > 0 {
		return report.Progressing("Waiting for the change to the volumes of %s to end.", due[0].Name)
	}
	return nil
}

var stallingCauses = map[contract.Cause]string{contract.CauseForeignData: v1alpha1.ReasonForeignData, contract.CauseDamage: v1alpha1.ReasonDamagedData}

// overdue reports whether a server's container has run for long, and its pod's readiness has not changed.
func (c *cluster) overdue(m *Member) bool {
	running := workload.ServerRunning(m.Pod)
	return running != nil && c.Now.Sub(running.StartedAt.Time) > workload.StallAfter &&
		c.Now.Sub(workload.ReadyCondition(m.Pod).LastTransitionTime.Time) > workload.StallAfter
}

// trouble says what keeps a member from doing its part as declared, or is nil.
func (c *cluster) trouble(m *Member) *report.Report {
	switch {
	case m.Refused != nil:
		return m.Refused
	case m.Pod == nil:
		return report.Progressing("Waiting for the pod of %s.", m.Name)
	}
	if stall := c.fullDisk(m); stall != nil {
		return stall
	}
	if trouble := workload.PodTrouble(m.Pod, c.Now); trouble != nil {
		return trouble
	}
	overdue := c.overdue(m)
	if stall := c.failingSync(m, overdue); stall != nil {
		return stall
	}
	switch {
	case m.Agent != nil && m.Agent.Waiting != nil:
		wait := report.Progressing("Server %s has not started. %s", m.Name, m.Agent.Waiting.Message)
		if reason, stalls := stallingCauses[m.Agent.Waiting.Cause]; stalls {
			wait.Reason, wait.Stalled = reason, true
		} else if overdue {
			wait.Reason, wait.Stalled = v1alpha1.ReasonServerDown, true
		}
		return wait
	case errors.Is(m.ProbeError, server.ErrLoading):
		return report.Progressing("Server %s is loading its data.", m.Name)
	case m.ProbeError != nil && m.Agent != nil && m.Agent.Full:
		return report.Stall(v1alpha1.ReasonServerDown, "Server %s refuses connections: max number of clients reached. Raise maxclients in spec.config.", m.Name)
	case m.ProbeError != nil && overdue:
		return report.Stall(v1alpha1.ReasonServerDown, "Server %s does not answer: %s. Bring its node back, or "+
			"let the operator reach the ports %d and %d: `kubectl get networkpolicies` lists what may block them.", m.Name, report.Quote(m.ProbeError), server.Port, contract.AgentPort)
	case m.Server == nil || m.Agent == nil:
		return report.Progressing("Waiting for server %s to answer.", m.Name)
	case m.Agent.Problem != "":
		return report.Stall(v1alpha1.ReasonInvalidSetting, "Server %s cannot apply its users or certificates: %s. Correct spec.users, or the Secret of spec.tls.",
			m.Name, report.Clip(m.Agent.Problem, report.MaxQuote))
	case c.lacksMemory(m):
		return memoryStall(m)
	case !c.fit(m):
		return report.Progressing("Waiting for server %s to be in sync.", m.Name)
	case !c.current(m) || m.Agent.Applied != m.Files:
		return report.Progressing("Waiting for server %s to get its settings.", m.Name)
	case !workload.IsReady(m.Pod):
		return report.Progressing("Waiting for pod %s to be Ready.", m.Pod.Name)
	}
	return nil
}

func (c *cluster) fullDisk(m *Member) *report.Report {
	if m.Agent == nil || len(m.Agent.FullVolumes) == 0 && (m.Agent.Waiting == nil || m.Agent.Waiting.Cause != contract.CauseDiskFull) &&
		(m.Server == nil || !m.Server.WriteFailed) {
		return nil
	}
	volume, field, storage := contract.DataVolume, "storage", c.spec.Storage
	if len(m.Agent.FullVolumes) > 0 && m.Agent.FullVolumes[0] == contract.NodeConfVolume {
		volume, field, storage = contract.NodeConfVolume, "nodeConfStorage", c.spec.NodeConfStorage
	}
	remedy := fmt.Sprintf("Raise spec.%s.size, or set spec.%[1]s.autoGrow.", field)
	if disks := cmp.Or(workload.AutoGrowReport(c.Policy, storageFields), c.diskReport()); disks != nil && disks.Stalled {
		remedy = disks.Message
	} else if storage != nil && storage.AutoGrow != nil {
		remedy = "It recovers once autoGrow has enlarged the PVC."
	}
	return report.Stall(v1alpha1.ReasonDiskFull, "The disk of PVC %s is full, so server %s cannot write. %s", manifest.ClaimName(volume, m.Name), m.Name, remedy)
}

func (c *cluster) summary() v1alpha1.ValkeySummary {
	serving, synced := 0, 0
	for _, s := range c.shards {
		if s.primary != nil {
			serving++
			synced += len(pick.Where(without(s.members, s.primary), c.fit))
		}
	}
	summary := v1alpha1.ValkeySummary{
		Shards: fmt.Sprintf("%d/%d", serving, c.spec.Shards), Replicas: fmt.Sprintf("%d/%d", synced, int(c.spec.Shards)*(c.size-1)), Disks: "none",
	}
	if sized, all := c.disks(); c.layout != workload.Layout(nil) {
		summary.Disks = fmt.Sprintf("%d/%d", sized, all)
	}
	return summary
}

func (c *cluster) nodeStatuses() map[string]v1alpha1.ValkeyNodeStatus {
	statuses := map[string]v1alpha1.ValkeyNodeStatus{}
	for _, m := range c.Members {
		capacity := func(volume string) string {
			size := c.capacity(m, volume)
			return strings.TrimPrefix(size.String(), "0")
		}
		status := v1alpha1.ValkeyNodeStatus{
			ID: m.ID(), Slots: int64(c.holds[m.ID()].Count()), Ready: c.fit(m) && m.Agent.Ready,
			DataCapacity: capacity(contract.DataVolume), NodeConfCapacity: capacity(contract.NodeConfVolume),
		}
		if m.Pod != nil {
			status.Pod = m.Pod.Name
		}
		if m.Server != nil {
			status.Version, status.Role = m.Server.Version, v1alpha1.RolePrimary
			if m.me().Replica {
				status.Role = v1alpha1.RoleReplica
			}
		}
		if trouble := c.trouble(m); trouble != nil {
			status.Message = trouble.Message
		} else if m.Agent.SetAside != "" {
			status.Message = fmt.Sprintf("Files that were set aside are kept in %s, until you delete them.", report.Clip(m.Agent.SetAside, report.MaxQuote))
		}
		statuses[m.Name] = status
	}
	return statuses
}
