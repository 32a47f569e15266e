package template

import (
	"fmt"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
	"stowage.dev/stowage/internal/volume/target"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// EditVolumes lists the volumes whose claims CheckEdit and CheckStart read.
func EditVolumes(policy *v1alpha1.VolumePolicy, set *appsv1.StatefulSet) []string {
	return append(statefulset.VolumeNames(policy, set), statefulset.Reshaped(set)...)
}

// CheckEdit says why a set's pending edit would start a pod on an empty or stale volume in place of its data, and how to
// say what is meant. It counts on the fills that the policy asks for. The set must be whole, and not the cache's.
func CheckEdit(policy *v1alpha1.VolumePolicy, set statefulset.Set) error {
	return layoutChange{policy: policy, from: set, fillsFollow: true}.check()
}

// CheckStart is CheckEdit for a set that is about to be made. A fill then counts only if its claim is waiting, as the set
// would make an empty one.
func CheckStart(policy *v1alpha1.VolumePolicy, set statefulset.Set) error {
	return layoutChange{policy: policy, from: set}.check()
}

// LeftBehind is the stall of a set whose pending edit has failed a check, or nil.
func LeftBehind(set *appsv1.StatefulSet, why error) *report.Report {
	if why == nil {
		return nil
	}
	return report.Stall(v1alpha1.ReasonDataLeftBehind, "StatefulSet %s keeps its claim templates, because %v. Or revert the edit.", set.Name, why)
}

// layoutChange is a set before and after its pending edit, if it has one.
type layoutChange struct {
	policy        *v1alpha1.VolumePolicy
	from, to      statefulset.Set
	before, after *target.Target
	fillsFollow   bool
}

// loss is a volume that would not have a pod's data.
type loss struct {
	volume string
	// where completes "would start on an empty volume".
	where string
	// source would carry the data, if a fill can.
	source v1alpha1.Source
	// remedy says how to keep the data, where that is not by a new from.
	remedy string
}

func (c layoutChange) check() error {
	c.to = c.from
	if c.to.StatefulSet = c.from.DeepCopy(); pending.CarryOut(c.to.StatefulSet) != nil {
		return nil //nolint:nilerr // Such a pending edit is never carried out, and the dry run says why.
	}
	moved := remounts(&c.from.Spec.Template.Spec, &c.to.Spec.Template.Spec)
	c.before, c.after = c.from.Target(c.policy), c.to.Target(c.policy)
	// The first pod may have data with no claim of the set's.
	for _, member := range append(c.before.Members, c.before.Member(c.from.FirstPod())) {
		pod := member.Name
		found := slices.Concat(c.displaced(pod, moved), c.outdated(member), c.replaced(pod), c.unfilled(pod), c.dropped(member, moved))
		losses := pick.Where(found, func(l loss) bool {
			return !c.neverLeft(l.volume, member.Pod) && !model.MayStart(c.policy, l.volume, c.state(l.volume, pod))
		})
		if len(losses) > 0 {
			return c.refusal(pod, losses)
		}
	}
	return nil
}

func (c layoutChange) added(volume string) bool {
	return c.to.HasTemplate(volume) && !c.from.HasTemplate(volume)
}

func (c layoutChange) removed(volume string) bool {
	return c.from.HasTemplate(volume) && !c.to.HasTemplate(volume)
}

// neverLeft recognises the revert of an edit that has yet to reach a pod.
func (c layoutChange) neverLeft(volume string, pod *corev1.Pod) bool {
	return c.added(volume) && pod != nil && model.UsesClaim(pod, statefulset.ClaimName(volume, pod.Name))
}

// displaced finds the paths that an added or removed template takes from their data.
func (c layoutChange) displaced(pod string, moved []remount) []loss {
	var losses []loss
	for _, m := range moved {
		was, is := c.from.Backing(m.from.volume, pod), c.to.Backing(m.to.volume, pod)
		switch {
		case !c.removed(m.from.volume) && !c.added(m.to.volume), !was.HasData, m.to.volume == "", is.Configuration:
		case was.Claim != "" && was.Claim == is.Claim && m.from.dir == m.to.dir:
		case c.willFill(m.to.volume, pod) && slices.ContainsFunc(model.Override(c.policy, m.to.volume).From, m.carriedBy):
		default:
			l := loss{volume: m.to.volume, where: fmt.Sprintf("at %.200s, in place of volume %s", m.path, m.from.volume)}
			if c.from.HasTemplate(m.from.volume) {
				l.where = fmt.Sprintf("at %.200s, in place of PVC %s", m.path, was.Claim)
				l.source = v1alpha1.Source{Volume: m.from.volume, SubPath: m.from.dir, Path: m.to.dir}
			}
			losses = append(losses, l)
		}
	}
	return losses
}

func (m remount) carriedBy(source v1alpha1.Source) bool {
	return source.Volume == m.from.volume && model.Within(m.from.dir, source.SubPath) &&
		model.Rooted(path.Join(source.Path, model.Below(m.from.dir, source.SubPath))) == model.Rooted(m.to.dir)
}

// outdated finds the volumes whose data has gone on elsewhere, whatever the paths.
func (c layoutChange) outdated(member *target.Member) []loss {
	var losses []loss
	pod, running := member.Name, member.Pod
	for _, template := range c.to.Spec.VolumeClaimTemplates {
		volume := template.Name
		if c.willFill(volume, pod) {
			continue
		}
		newer := pick.Where(need.SupersededBy(c.policy, c.after.Member(pod), volume), func(other string) bool {
			wentBack := running != nil && model.UsesClaim(running, statefulset.ClaimName(volume, pod)) && !model.UsesClaim(running, statefulset.ClaimName(other, pod))
			return !wentBack && (c.added(volume) || c.to.HasTemplate(other) || !c.taken(other))
		})
		for _, source := range model.Override(c.policy, volume).From {
			if c.added(volume) && c.from.HasTemplate(source.Volume) && c.from.Backing(source.Volume, pod).HasData {
				newer = append(newer, source.Volume)
			}
		}
		if len(newer) > 0 {
			losses = append(losses, loss{volume: volume, where: fmt.Sprintf("though newer data is in volume %.63s", newer[0])})
		}
	}
	return losses
}

// replaced takes a template that comes as another goes for a rename, since a program can be told of a new path.
func (c layoutChange) replaced(pod string) []loss {
	var losses []loss
	for _, old := range c.from.Spec.VolumeClaimTemplates {
		if !c.removed(old.Name) || !c.from.Backing(old.Name, pod).HasData || c.taken(old.Name) {
			continue
		}
		for _, template := range c.to.Spec.VolumeClaimTemplates {
			if c.added(template.Name) && !c.willFill(template.Name, pod) {
				losses = append(losses, loss{volume: template.Name, where: "and lose PVC " + statefulset.ClaimName(old.Name, pod), source: v1alpha1.Source{Volume: old.Name}})
			}
		}
	}
	return losses
}

// taken reports whether an added template is filled from a volume.
func (c layoutChange) taken(volume string) bool {
	return slices.ContainsFunc(c.policy.Spec.Volumes, func(v v1alpha1.Volume) bool { return c.added(v.Name) && model.HasSource(v, volume) })
}

func (c layoutChange) willFill(volume, pod string) bool {
	claim := c.claim(volume, pod)
	return c.to.HasTemplate(volume) && ((claim == nil && c.fillsFollow) || (claim != nil && model.AwaitsFill(claim))) &&
		slices.ContainsFunc(model.Override(c.policy, volume).From, func(source v1alpha1.Source) bool { return c.claim(source.Volume, pod) != nil })
}

func (c layoutChange) claim(volume, pod string) *corev1.PersistentVolumeClaim {
	if claim := c.from.Claims[statefulset.ClaimName(volume, pod)]; claim != nil && claim.DeletionTimestamp == nil {
		return claim
	}
	return nil
}

func (c layoutChange) state(volume, pod string) v1alpha1.VolumeState {
	if c.to.Backing(volume, pod).HasData && (!c.to.HasTemplate(volume) || c.claim(volume, pod) != nil) {
		return v1alpha1.VolumeStale
	}
	return v1alpha1.VolumeEmpty
}

// refusal speaks of the first volume.
func (c layoutChange) refusal(pod string, losses []loss) error {
	first := losses[0]
	volume, state, claim := first.volume, c.state(first.volume, pod), statefulset.ClaimName(first.volume, pod)
	what, carry := "an empty volume", ""
	switch {
	case state == v1alpha1.VolumeStale && c.to.HasTemplate(volume):
		what = "the old data of PVC " + claim
	case state == v1alpha1.VolumeStale:
		what = "whatever volume " + volume + " holds"
	}
	switch {
	case first.remedy != "":
		carry = first.remedy
	case c.added(volume):
		carry = fmt.Sprintf("set allow: Move and give volume %s %s", volume, fromFor(volume, losses))
		if state == v1alpha1.VolumeStale {
			carry = fmt.Sprintf("delete the old PVCs of %s, %s", volume, carry)
		}
		carry = "To copy the data, " + carry + ". "
	case !statefulset.Reshaping(c.from.StatefulSet):
		carry = "To keep the data, give the StatefulSet the claim templates that it had last. "
	}
	return fmt.Errorf("pod %s would start on %s %s. %sTo do without it, give volume %s mayStart: [%s]. Volumes are set in spec.volumes of VolumePolicy %s",
		pod, what, first.where, carry, volume, state, c.policy.Name)
}

// fromFor spells out the from that prevents a volume's losses. Those of paths come first, and say the most.
func fromFor(volume string, losses []loss) string {
	var sources []v1alpha1.Source
	var entries []string
	for _, l := range losses {
		if l.volume != volume || l.source.Volume == "" || slices.ContainsFunc(sources, func(other v1alpha1.Source) bool {
			return model.Within(l.source.Path, other.Path) || model.Within(other.Path, l.source.Path)
		}) {
			continue
		}
		entry := "volume: " + l.source.Volume
		if l.source.SubPath != "" {
			entry += ", subPath: " + l.source.SubPath
		}
		if l.source.Path != "" {
			entry += ", path: " + l.source.Path
		}
		sources, entries = append(sources, l.source), append(entries, "{"+entry+"}")
	}
	if len(entries) == 0 {
		return "a `from`"
	}
	return "from: [" + report.Clip(strings.Join(entries, ", "), report.MaxQuote) + "]"
}
