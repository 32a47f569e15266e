package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/inherit"
	"stowage.dev/stowage/internal/volume/model"
)

// Status is what the command status shows.
type Status struct {
	Now      time.Time
	Policies []v1alpha1.VolumePolicy
	// Changes may include those of other policies.
	Changes  []v1alpha1.VolumeChange
	Clusters []v1alpha1.ValkeyCluster
	Etcds    []v1alpha1.EtcdCluster
	Vaults   []v1alpha1.VaultService
	// Nodes may include those of other clusters.
	Nodes []v1alpha1.ValkeyNode
	// NodesForbidden means that the user may not list them.
	NodesForbidden   bool
	Namespaces, Wide bool

	// The rest is read only if Wide. Classes are by claim, and Overrides by policy.
	Classes         map[types.NamespacedName]string
	ClaimsForbidden bool
	Overrides       map[types.UID][]string
}

func (s Status) nameOf(object metav1.Object) string {
	if s.Namespaces {
		return object.GetNamespace() + "/" + object.GetName()
	}
	return object.GetName()
}

// Owns reports whether one of the workloads controls an object.
func (s Status) Owns(object metav1.Object) bool {
	return slices.ContainsFunc(s.Clusters, func(owner v1alpha1.ValkeyCluster) bool { return metav1.IsControlledBy(object, &owner) }) ||
		slices.ContainsFunc(s.Etcds, func(owner v1alpha1.EtcdCluster) bool { return metav1.IsControlledBy(object, &owner) }) ||
		slices.ContainsFunc(s.Vaults, func(owner v1alpha1.VaultService) bool { return metav1.IsControlledBy(object, &owner) })
}

// Status has a block for each workload, and then one for each policy that belongs to none of them.
func (s Screen) Status(status Status) string {
	var blocks []string
	for i := range status.Clusters {
		blocks = append(blocks, s.valkeyCluster(&status.Clusters[i], status))
	}
	for i := range status.Vaults {
		blocks = append(blocks, s.vaultService(&status.Vaults[i], status))
	}
	for i := range status.Etcds {
		if etcd := &status.Etcds[i]; !status.Owns(etcd) {
			blocks = append(blocks, s.etcdCluster(etcd, status))
		}
	}
	for i := range status.Policies {
		if policy := &status.Policies[i]; !status.Owns(policy) {
			blocks = append(blocks, s.Headline(status.nameOf(policy), policy)+s.disks(policy, status))
		}
	}
	return strings.Join(blocks, "\n")
}

// disks is all that is shown of a policy below its headline.
func (s Screen) disks(policy *v1alpha1.VolumePolicy, status Status) string {
	var text string
	if len(policy.Status.Claims) > 0 {
		text += s.claims(policy, status)
	}
	for _, change := range ControlledBy(policy, status.Changes) {
		if model.Busy(change) && change.Spec.Expansion == v1alpha1.ExpansionOffline {
			text += s.Step(change) + s.Copy(change)
		}
	}
	return text + s.notices(policy, status)
}

// ControlledBy picks an owner's own objects.
func ControlledBy[T any, P interface {
	*T
	metav1.Object
}](owner metav1.Object, all []T) (own []*T) {
	for i := range all {
		if metav1.IsControlledBy(P(&all[i]), owner) {
			own = append(own, &all[i])
		}
	}
	return own
}

// Headline says how a policy is. That of a stall has the remedy.
func (s Screen) Headline(name string, policy *v1alpha1.VolumePolicy) string {
	said := report.Of(policy.Status.Conditions)
	if inherit.PausedByCluster(policy) && !said.Stalled {
		said = report.Report{Reason: v1alpha1.ReasonPaused, Message: "No change starts until its ClusterVolumePolicy is resumed."}
	} else if policy.Spec.Paused && said.Reason != "" && !said.Stalled {
		said = report.Report{Reason: v1alpha1.ReasonPaused, Message: fmt.Sprintf("No change starts until `kubectl stowage resume %s`.", policy.Name)}
	}
	return s.headline(name, "policy", said, policy.Status.ObservedGeneration < policy.Generation)
}

func (s Screen) headline(name, kind string, report report.Report, stale bool) string {
	switch {
	case report.Reason == "":
		return s.Say(Warning, name+": New.", "The operator has not seen this "+kind+" yet.")
	case stale:
		return s.Say(Warning, name+": Out of date.", "The operator has not seen the last edit of this "+kind+" yet.")
	case report.Stalled:
		return s.Say(Bad, name+": Stalled ("+report.Reason+").", report.Message)
	case report.Reason == v1alpha1.ReasonSatisfied:
		return s.Say(Good, name+": Ready.", report.Message)
	default:
		return s.Say(Warning, name+": "+report.Reason+".", report.Message)
	}
}

// claims gives up the bar before it cuts a name.
func (s Screen) claims(policy *v1alpha1.VolumePolicy, status Status) string {
	if !s.Terminal() || status.Wide {
		return s.table(claimTable(policy, status, 0))
	}
	var t table
	for _, barWidth := range []int{10, 5, 0} {
		if t = claimTable(policy, status, barWidth); s.excess(t) == 0 {
			break
		}
	}
	s.shorten(t, 0)
	return s.table(t)
}

func claimTable(policy *v1alpha1.VolumePolicy, status Status, barWidth int) table {
	const shrinksIn = 5
	t := table{cells("CLAIM", "USED", "DECLARED", "CAPACITY", "FULL IN", "SHRINKS IN", "STATE")}
	if status.Wide {
		t[0] = append(t[0], cells("POD", "VOLUME", "BYTES", "FREE", "INODES", "REASON", "CLASS")...)
	}
	for _, row := range policy.Status.Claims {
		line := []cell{
			{text: row.Name}, used(row.Usage, barWidth), {text: size(&row.Declared)}, {text: size(row.Capacity)},
			fullIn(row.Usage, status.Now), {text: none}, state(row),
		}
		if row.ShrinkAt != nil {
			line[shrinksIn].text = span(row.ShrinkAt.Sub(status.Now))
		}
		if status.Wide {
			class := status.Classes[types.NamespacedName{Namespace: policy.Namespace, Name: row.Name}]
			line = slices.Concat(line, cells(cmp.Or(row.Pod, none), cmp.Or(row.Volume, none)), details(row.Usage), cells(cmp.Or(row.Reason, none), cmp.Or(class, none)))
		}
		t = append(t, line)
	}
	return t.withoutEmpty(shrinksIn)
}

// used shows the inodes instead of the bytes when they are what will run out.
func used(usage *v1alpha1.Usage, barWidth int) cell {
	if usage == nil {
		return cell{text: none}
	}
	full, of := share(usage.UsedBytes, usage.AvailableBytes), ""
	if inodes := share(usage.UsedInodes, usage.FreeInodes); inodes > max(full, 0.5) {
		full, of = inodes, " inodes"
	}
	c := cell{text: percent(full) + of}
	if barWidth > 0 {
		c.text = fmt.Sprintf("%s %4s%s", bar(full, barWidth), percent(full), of)
	}
	if full >= 0.9 {
		c.tone = Bad
	} else if full >= 0.8 {
		c.tone = Warning
	}
	return c
}

func details(usage *v1alpha1.Usage) []cell {
	if usage == nil {
		return cells(none, none, none)
	}
	inodes := none
	if usage.UsedInodes+usage.FreeInodes > 0 {
		inodes = percent(share(usage.UsedInodes, usage.FreeInodes))
	}
	return cells(bytes(usage.UsedBytes), bytes(usage.AvailableBytes), inodes)
}

func fullIn(usage *v1alpha1.Usage, now time.Time) cell {
	if usage == nil || usage.FullAt == nil {
		return cell{text: none}
	}
	switch left := usage.FullAt.Sub(now); {
	case left < time.Second:
		return cell{"now", Bad}
	case left < time.Hour:
		return cell{span(left), Bad}
	default:
		return cell{text: span(left)}
	}
}

func state(row v1alpha1.ClaimStatus) cell {
	c := cell{string(row.State), Warning}
	switch row.State {
	case v1alpha1.ClaimSatisfied:
		c.tone = Good
	case v1alpha1.ClaimStalled:
		c.tone = Bad
	default:
	}
	if row.Target != nil {
		c.text += " (to " + size(row.Target) + ")"
	}
	if row.Idle {
		c.text += " (idle)"
	}
	return c
}

// notices are what the headline does not say.
func (s Screen) notices(policy *v1alpha1.VolumePolicy, status Status) string {
	var text string
	if origin := inherit.Origin(policy); origin != "" {
		text += s.Say(Strong, "Inherited:", "From "+origin+".")
	}
	if status.ClaimsForbidden && len(policy.Status.Claims) > 0 {
		text += s.Say(Warning, "StorageClass unknown:", "You may not list PersistentVolumeClaims.")
	}
	for _, override := range status.Overrides[policy.UID] {
		text += s.Say(Strong, "Override:", override)
	}
	conditions := policy.Status.Conditions
	if c := meta.FindStatusCondition(conditions, v1alpha1.ConditionUsageKnown); c != nil && c.Reason == v1alpha1.ReasonStatisticsMissing {
		text += s.Say(Warning, "Usage unknown:", c.Message)
	}
	if c := meta.FindStatusCondition(conditions, v1alpha1.ConditionWebhookReachable); c != nil && c.Status == metav1.ConditionFalse {
		text += s.Say(Bad, "Webhook:", c.Message)
	}
	said := report.Of(conditions)
	if c := meta.FindStatusCondition(conditions, v1alpha1.ConditionTemplatesSynced); c != nil && c.Status == metav1.ConditionFalse &&
		c.Reason != said.Reason && (status.Wide || c.Reason != v1alpha1.ReasonTemplateKept) {
		text += s.Say(Strong, "Templates:", c.Message)
	}
	if c := meta.FindStatusCondition(conditions, v1alpha1.ConditionPrepared); c != nil && said.Reason != v1alpha1.ReasonSatisfied {
		text += s.Say(Strong, "Fill:", c.Message)
	}
	if replaced := policy.Status.Replaced; status.Wide && len(replaced) > 0 {
		text += s.Kept(replaced, status.Now)
	} else if len(replaced) > 0 {
		text += s.Say(Strong, "Kept:", Count(len(replaced), "replaced volume")+", for a rollback. -o wide lists them.")
	}
	return text
}

// Kept lists the volumes that can be rolled back to.
func (s Screen) Kept(replaced []v1alpha1.ReplacedVolume, now time.Time) string {
	t := table{cells("KEPT VOLUME", "OF CLAIM", "EXPIRES IN")}
	for _, kept := range replaced {
		expires := "never"
		if kept.Expires != nil {
			expires = span(kept.Expires.Sub(now))
		} else if kept.Audit != "" && kept.Audit != v1alpha1.AuditPassed {
			expires = "audit: " + string(kept.Audit)
		}
		t = append(t, cells(kept.Name, kept.Claim, expires))
	}
	return s.table(t)
}
