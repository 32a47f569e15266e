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
	return relayout{policy: policy, from: set, fillsFollow: true}.check()
}

// CheckStart is CheckEdit for a set that is about to be made. A fill then counts only if its claim is waiting, as the set
// would make an empty one.
func CheckStart(policy *v1alpha1.VolumePolicy, set statefulset.Set) error {
	return relayout{policy: policy, from: set}.check()
}

// LeftBehind is the stall of a set whose pending edit has failed a check, or nil.
func LeftBehind(set *appsv1.StatefulSet, why error) *report.Report {
	if why == nil {
		return nil
	}
	return report.Stall(v1alpha1.ReasonDataLeftBehind, "StatefulSet %s keeps its claim templates, because %v. Or take the edit back.", set.Name, why)
}

// relayout is a set before and after its pending edit, if it has one.
type relayout struct {
	policy        *v1alpha1.VolumePolicy
	from, to      statefulset.Set
	before, after *target.Target
	fillsFollow   bool
}

// gap is a volume that would not have a pod's data.
type gap struct {
	volume string
	// where completes "would start on an empty volume".
	where string
	// source would carry the data, if a fill can.
	source v1alpha1.Source
	// remedy says how to keep the data, where that is not by a new from.
	remedy string
}

func (r relayout) check() error {
	r.to = r.from
	if r.to.StatefulSet = r.from.DeepCopy(); pending.Fulfil(r.to.StatefulSet) != nil {
		return nil //nolint:nilerr // Such a wish is never carried out, and the rehearsal says why.
	}
	moved := remounts(&r.from.Spec.Template.Spec, &r.to.Spec.Template.Spec)
	r.before, r.after = r.from.Target(r.policy), r.to.Target(r.policy)
	// The first pod may have data with no claim of the set's.
	for _, member := range append(r.before.Members, r.before.Member(r.from.FirstPod())) {
		pod := member.Name
		found := slices.Concat(r.displaced(pod, moved), r.outdated(member), r.replaced(pod), r.unfilled(pod), r.dropped(member, moved))
		gaps := pick.Where(found, func(g gap) bool {
			return !r.neverLeft(g.volume, member.Pod) && !model.MayStart(r.policy, g.volume, r.state(g.volume, pod))
		})
		if len(gaps) > 0 {
			return r.refusal(pod, gaps)
		}
	}
	return nil
}

func (r relayout) added(volume string) bool {
	return r.to.HasTemplate(volume) && !r.from.HasTemplate(volume)
}

func (r relayout) removed(volume string) bool {
	return r.from.HasTemplate(volume) && !r.to.HasTemplate(volume)
}

// neverLeft recognises the revert of an edit that has yet to reach a pod.
func (r relayout) neverLeft(volume string, pod *corev1.Pod) bool {
	return r.added(volume) && pod != nil && model.UsesClaim(pod, statefulset.ClaimName(volume, pod.Name))
}

// displaced finds the paths that an added or removed template takes from their data.
func (r relayout) displaced(pod string, moved []remount) []gap {
	var gaps []gap
	for _, m := range moved {
		was, is := r.from.Backing(m.from.volume, pod), r.to.Backing(m.to.volume, pod)
		switch {
		case !r.removed(m.from.volume) && !r.added(m.to.volume), !was.HasData, m.to.volume == "", is.Configuration:
		case was.Claim != "" && was.Claim == is.Claim && m.from.dir == m.to.dir:
		case r.willFill(m.to.volume, pod) && slices.ContainsFunc(model.Override(r.policy, m.to.volume).From, m.carriedBy):
		default:
			g := gap{volume: m.to.volume, where: fmt.Sprintf("at %.200s, in place of volume %s", m.path, m.from.volume)}
			if r.from.HasTemplate(m.from.volume) {
				g.where = fmt.Sprintf("at %.200s, in place of claim %s", m.path, was.Claim)
				g.source = v1alpha1.Source{Volume: m.from.volume, SubPath: m.from.dir, Path: m.to.dir}
			}
			gaps = append(gaps, g)
		}
	}
	return gaps
}

func (m remount) carriedBy(source v1alpha1.Source) bool {
	return source.Volume == m.from.volume && model.Within(m.from.dir, source.SubPath) &&
		model.Rooted(path.Join(source.Path, model.Below(m.from.dir, source.SubPath))) == model.Rooted(m.to.dir)
}

// outdated finds the volumes whose data has gone on elsewhere, whatever the paths.
func (r relayout) outdated(member *target.Member) []gap {
	var gaps []gap
	pod, running := member.Name, member.Pod
	for _, template := range r.to.Spec.VolumeClaimTemplates {
		volume := template.Name
		if r.willFill(volume, pod) {
			continue
		}
		newer := pick.Where(need.SupersededBy(r.policy, r.after.Member(pod), volume), func(other string) bool {
			wentBack := running != nil && model.UsesClaim(running, statefulset.ClaimName(volume, pod)) && !model.UsesClaim(running, statefulset.ClaimName(other, pod))
			return !wentBack && (r.added(volume) || r.to.HasTemplate(other) || !r.taken(other))
		})
		for _, source := range model.Override(r.policy, volume).From {
			if r.added(volume) && r.from.HasTemplate(source.Volume) && r.from.Backing(source.Volume, pod).HasData {
				newer = append(newer, source.Volume)
			}
		}
		if len(newer) > 0 {
			gaps = append(gaps, gap{volume: volume, where: fmt.Sprintf("though its data has gone on in volume %.63s", newer[0])})
		}
	}
	return gaps
}

// replaced takes a template that comes as another goes for a rename, since a program can be told of a new path.
func (r relayout) replaced(pod string) []gap {
	var gaps []gap
	for _, old := range r.from.Spec.VolumeClaimTemplates {
		if !r.removed(old.Name) || !r.from.Backing(old.Name, pod).HasData || r.taken(old.Name) {
			continue
		}
		for _, template := range r.to.Spec.VolumeClaimTemplates {
			if r.added(template.Name) && !r.willFill(template.Name, pod) {
				gaps = append(gaps, gap{volume: template.Name, where: "and lose claim " + statefulset.ClaimName(old.Name, pod), source: v1alpha1.Source{Volume: old.Name}})
			}
		}
	}
	return gaps
}

// taken reports whether an added template is filled from a volume.
func (r relayout) taken(volume string) bool {
	return slices.ContainsFunc(r.policy.Spec.Volumes, func(v v1alpha1.Volume) bool { return r.added(v.Name) && model.HasSource(v, volume) })
}

func (r relayout) willFill(volume, pod string) bool {
	claim := r.claim(volume, pod)
	return r.to.HasTemplate(volume) && ((claim == nil && r.fillsFollow) || (claim != nil && model.AwaitsFill(claim))) &&
		slices.ContainsFunc(model.Override(r.policy, volume).From, func(source v1alpha1.Source) bool { return r.claim(source.Volume, pod) != nil })
}

func (r relayout) claim(volume, pod string) *corev1.PersistentVolumeClaim {
	if claim := r.from.Claims[statefulset.ClaimName(volume, pod)]; claim != nil && claim.DeletionTimestamp == nil {
		return claim
	}
	return nil
}

func (r relayout) state(volume, pod string) v1alpha1.VolumeState {
	if r.to.Backing(volume, pod).HasData && (!r.to.HasTemplate(volume) || r.claim(volume, pod) != nil) {
		return v1alpha1.VolumeStale
	}
	return v1alpha1.VolumeEmpty
}

// refusal speaks of the first volume.
func (r relayout) refusal(pod string, gaps []gap) error {
	first := gaps[0]
	volume, state, claim := first.volume, r.state(first.volume, pod), statefulset.ClaimName(first.volume, pod)
	what, carry := "an empty volume", ""
	switch {
	case state == v1alpha1.VolumeStale && r.to.HasTemplate(volume):
		what = "the old data of claim " + claim
	case state == v1alpha1.VolumeStale:
		what = "whatever volume " + volume + " holds"
	}
	switch {
	case first.remedy != "":
		carry = first.remedy
	case r.added(volume):
		carry = fmt.Sprintf("set allow: Move and give volume %s %s", volume, fromFor(volume, gaps))
		if state == v1alpha1.VolumeStale {
			carry = fmt.Sprintf("delete the old claims of %s, %s", volume, carry)
		}
		carry = "To carry the data, " + carry + ". "
	case !statefulset.Reshaping(r.from.StatefulSet):
		carry = "To keep the data, give the set the claim templates that it had last. "
	}
	return fmt.Errorf("pod %s would start on %s %s. %sTo do without it, give volume %s mayStart: [%s]. Volumes are set in spec.volumes of VolumePolicy %s",
		pod, what, first.where, carry, volume, state, r.policy.Name)
}

// fromFor spells out the from that closes a volume's gaps. Those of paths come first, and say the most.
func fromFor(volume string, gaps []gap) string {
	var sources []v1alpha1.Source
	var entries []string
	for _, g := range gaps {
		if g.volume != volume || g.source.Volume == "" || slices.ContainsFunc(sources, func(other v1alpha1.Source) bool {
			return model.Within(g.source.Path, other.Path) || model.Within(other.Path, g.source.Path)
		}) {
			continue
		}
		entry := "volume: " + g.source.Volume
		if g.source.SubPath != "" {
			entry += ", subPath: " + g.source.SubPath
		}
		if g.source.Path != "" {
			entry += ", path: " + g.source.Path
		}
		sources, entries = append(sources, g.source), append(entries, "{"+entry+"}")
	}
	if len(entries) == 0 {
		return "a from"
	}
	return "from: [" + report.Clip(strings.Join(entries, ", "), report.MaxQuote) + "]"
}
