package plan

import (
	"fmt"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// EditVolumes lists the volumes whose claims CheckEdit and CheckStart read.
func EditVolumes(policy *v1alpha1.VolumePolicy, set *appsv1.StatefulSet) []string {
	return append(VolumeNames(policy, set), reshaped(set)...)
}

// CheckEdit says why a set's pending edit would start a pod on an empty or stale volume in place of its data, and how to
// say what is meant. It counts on the fills that the policy asks for. The set must be whole, and not the cache's.
func CheckEdit(policy *v1alpha1.VolumePolicy, set Set) error {
	return relayout{policy: policy, from: set, fillsFollow: true}.check()
}

// CheckStart is CheckEdit for a set that is about to be made. A fill then counts only if its claim is waiting, as the set
// would make an empty one.
func CheckStart(policy *v1alpha1.VolumePolicy, set Set) error {
	return relayout{policy: policy, from: set}.check()
}

// LeftBehind is the stall of a set whose pending edit has failed a check, or nil.
func LeftBehind(set *appsv1.StatefulSet, why error) *Report {
	if why == nil {
		return nil
	}
	return Stall(v1alpha1.ReasonDataLeftBehind, "StatefulSet %s keeps its claim templates, because %v. Or take the edit back.", set.Name, why)
}

// relayout is a set before and after its pending edit, if it has one.
type relayout struct {
	policy      *v1alpha1.VolumePolicy
	from, to    Set
	fillsFollow bool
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
	// The first pod may have data with no claim of the set's.
	for _, ordinal := range append(r.from.claimOrdinals(), r.from.firstOrdinal()) {
		pod := r.from.podName(ordinal)
		found := slices.Concat(r.displaced(pod, moved), r.outdated(ordinal), r.replaced(pod), r.unfilled(pod), r.dropped(ordinal, moved))
		gaps := pick.Where(found, func(g gap) bool {
			return !r.neverLeft(g.volume, ordinal) && !mayStart(r.policy, g.volume, r.state(g.volume, pod))
		})
		if len(gaps) > 0 {
			return r.refusal(pod, gaps)
		}
	}
	return nil
}

func mayStart(policy *v1alpha1.VolumePolicy, volume string, state v1alpha1.VolumeState) bool {
	return slices.Contains(Override(policy, volume).MayStart, state)
}

func (r relayout) added(volume string) bool {
	return r.to.hasTemplate(volume) && !r.from.hasTemplate(volume)
}

func (r relayout) removed(volume string) bool {
	return r.from.hasTemplate(volume) && !r.to.hasTemplate(volume)
}

// neverLeft recognises the revert of an edit that has yet to reach a pod.
func (r relayout) neverLeft(volume string, ordinal int) bool {
	pod := r.from.Pods[ordinal]
	return r.added(volume) && pod != nil && usesClaim(pod, ClaimName(volume, pod.Name))
}

// displaced finds the paths that an added or removed template takes from their data.
func (r relayout) displaced(pod string, moved []remount) []gap {
	var gaps []gap
	for _, m := range moved {
		was, is := r.from.backing(m.from.volume, pod), r.to.backing(m.to.volume, pod)
		switch {
		case !r.removed(m.from.volume) && !r.added(m.to.volume), !was.hasData, m.to.volume == "", is.configuration:
		case was.claim != "" && was.claim == is.claim && m.from.dir == m.to.dir:
		case r.willFill(m.to.volume, pod) && slices.ContainsFunc(Override(r.policy, m.to.volume).From, m.carriedBy):
		default:
			g := gap{volume: m.to.volume, where: fmt.Sprintf("at %.200s, in place of volume %s", m.path, m.from.volume)}
			if r.from.hasTemplate(m.from.volume) {
				g.where = fmt.Sprintf("at %.200s, in place of claim %s", m.path, was.claim)
				g.source = v1alpha1.Source{Volume: m.from.volume, SubPath: m.from.dir, Path: m.to.dir}
			}
			gaps = append(gaps, g)
		}
	}
	return gaps
}

func (m remount) carriedBy(source v1alpha1.Source) bool {
	return source.Volume == m.from.volume && within(m.from.dir, source.SubPath) &&
		rooted(path.Join(source.Path, below(m.from.dir, source.SubPath))) == rooted(m.to.dir)
}

// outdated finds the volumes whose data has gone on elsewhere, whatever the paths.
func (r relayout) outdated(ordinal int) []gap {
	var gaps []gap
	pod, running := r.from.podName(ordinal), r.from.Pods[ordinal]
	for _, template := range r.to.Spec.VolumeClaimTemplates {
		volume := template.Name
		if r.willFill(volume, pod) {
			continue
		}
		newer := pick.Where(r.to.supersededBy(r.policy, volume, pod), func(other string) bool {
			wentBack := running != nil && usesClaim(running, ClaimName(volume, pod)) && !usesClaim(running, ClaimName(other, pod))
			return !wentBack && (r.added(volume) || r.to.hasTemplate(other) || !r.taken(other))
		})
		for _, source := range Override(r.policy, volume).From {
			if r.added(volume) && r.from.hasTemplate(source.Volume) && r.from.backing(source.Volume, pod).hasData {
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
		if !r.removed(old.Name) || !r.from.backing(old.Name, pod).hasData || r.taken(old.Name) {
			continue
		}
		for _, template := range r.to.Spec.VolumeClaimTemplates {
			if r.added(template.Name) && !r.willFill(template.Name, pod) {
				gaps = append(gaps, gap{volume: template.Name, where: "and lose claim " + ClaimName(old.Name, pod), source: v1alpha1.Source{Volume: old.Name}})
			}
		}
	}
	return gaps
}

// taken reports whether an added template is filled from a volume.
func (r relayout) taken(volume string) bool {
	return slices.ContainsFunc(r.policy.Spec.Volumes, func(v v1alpha1.Volume) bool { return r.added(v.Name) && hasSource(v, volume) })
}

func (r relayout) willFill(volume, pod string) bool {
	claim := r.claim(volume, pod)
	return r.to.hasTemplate(volume) && ((claim == nil && r.fillsFollow) || (claim != nil && awaitsFill(claim))) &&
		slices.ContainsFunc(Override(r.policy, volume).From, func(source v1alpha1.Source) bool { return r.claim(source.Volume, pod) != nil })
}

func (r relayout) claim(volume, pod string) *corev1.PersistentVolumeClaim {
	if claim := r.from.Claims[ClaimName(volume, pod)]; claim != nil && claim.DeletionTimestamp == nil {
		return claim
	}
	return nil
}

func (r relayout) state(volume, pod string) v1alpha1.VolumeState {
	if r.to.backing(volume, pod).hasData && (!r.to.hasTemplate(volume) || r.claim(volume, pod) != nil) {
		return v1alpha1.VolumeStale
	}
	return v1alpha1.VolumeEmpty
}

// refusal speaks of the first volume.
func (r relayout) refusal(pod string, gaps []gap) error {
	first := gaps[0]
	volume, state, claim := first.volume, r.state(first.volume, pod), ClaimName(first.volume, pod)
	what, carry := "an empty volume", ""
	switch {
	case state == v1alpha1.VolumeStale && r.to.hasTemplate(volume):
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
	case !reshaping(r.from.StatefulSet):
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
			return within(g.source.Path, other.Path) || within(other.Path, g.source.Path)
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
	return "from: [" + clip(strings.Join(entries, ", "), maxQuote) + "]"
}

// backing is what is behind one of a pod's volumes.
type backing struct {
	claim   string
	hasData bool
	// configuration is what Kubernetes writes for the pod.
	configuration bool
}

func (s Set) backing(volume, pod string) backing {
	if s.hasTemplate(volume) {
		name := ClaimName(volume, pod)
		return backing{claim: name, hasData: s.Claims[name] != nil && s.Claims[name].Status.Phase != corev1.ClaimPending}
	}
	volumes := s.Spec.Template.Spec.Volumes
	i := slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == volume })
	if i < 0 {
		return backing{}
	}
	switch v := volumes[i]; {
	case v.PersistentVolumeClaim != nil:
		return backing{claim: v.PersistentVolumeClaim.ClaimName, hasData: true}
	case v.ConfigMap != nil, v.Secret != nil, v.Projected != nil, v.DownwardAPI != nil, v.Image != nil:
		return backing{configuration: true}
	default:
		return backing{hasData: v.EmptyDir == nil && v.Ephemeral == nil && v.VolumeSource != corev1.VolumeSource{}}
	}
}

// losesVolume keeps a running pod from being restarted into a rename that nothing has vouched for. The set has its new
// templates already: an earlier release or its owner made it, or the policy has changed since.
func (a assessor) losesVolume(ordinal int) *Report {
	pod := a.set.Pods[ordinal]
	unvouched := pick.Where(a.set.lackedVolumes(ordinal), func(volume string) bool {
		override := Override(a.policy, volume)
		return len(override.From)+len(override.MayStart) == 0
	})
	if len(unvouched) == 0 || !begun(pod) {
		return nil
	}
	for _, volume := range a.set.formerVolumes(pod) {
		if !slices.ContainsFunc(a.policy.Spec.Volumes, func(v v1alpha1.Volume) bool { return a.set.hasTemplate(v.Name) && hasSource(v, volume) }) {
			return Stall(v1alpha1.ReasonDataLeftBehind,
				"Pod %s is not restarted, as it would lose claim %s and start on volume %s, which does not have its data. "+
					"Give StatefulSet %s its earlier claim templates back or, to do without the data, give volume %[3]s mayStart: [Empty] in spec.volumes.",
				pod.Name, ClaimName(volume, pod.Name), unvouched[0], a.set.Name)
		}
	}
	return nil
}

// formerVolumes lists those that a pod has from templates which its set no longer has.
func (s Set) formerVolumes(pod *corev1.Pod) []string {
	var former []string
	for _, volume := range pod.Spec.Volumes {
		name := ClaimName(volume.Name, pod.Name)
		if claim := volume.PersistentVolumeClaim; claim != nil && claim.ClaimName == name && s.backing(volume.Name, pod.Name).claim != name {
			former = append(former, volume.Name)
		}
	}
	return former
}
