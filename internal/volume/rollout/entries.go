package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/need"
)

// entryFault is bad input in one entry of spec.volumes. It holds up only what that entry concerns, and never autoGrow.
type entryFault struct {
	entry  v1alpha1.Volume
	report *report.Report
	// stray means that the entry names no volume.
	stray bool
}

// entries are a policy's spec.volumes, checked against its targets.
type entries struct {
	policy *v1alpha1.VolumePolicy
	// templates are those that some target has, or is about to get.
	templates map[string]bool
	faults    []entryFault
}

func (in Input) checkEntries() entries {
	e := entries{policy: in.Policy, templates: map[string]bool{}}
	for _, t := range in.Targets {
		for _, template := range slices.Concat(t.Templates, t.Added) {
			e.templates[template.Name] = true
		}
	}
	for _, volume := range in.Policy.Spec.Volumes {
		fault := entryFault{entry: volume, report: invalidFill(volume, in.Targets, e.templates)}
		gone := !e.templates[volume.Name] && len(volume.From) == 0
		switch class := volume.StorageClassName; {
		case fault.report != nil:
		case gone && slices.ContainsFunc(in.Policy.Spec.Volumes, func(heir v1alpha1.Volume) bool { return model.HasSource(heir, volume.Name) }):
			// A rename or a merge has left the entry behind.
		case gone && len(volume.MayStart) == 0:
			fault.report, fault.stray = e.unknown(volume), true
		case class != nil && !in.Classes.Has(*class):
			fault.report = report.Stall(v1alpha1.ReasonClassNotFound,
				"Volume %s names StorageClass %s, which does not exist. Create the StorageClass, or correct spec.volumes.", volume.Name, *class)
		}
		if fault.report != nil {
			e.faults = append(e.faults, fault)
		}
	}
	return e
}

func (e entries) unknown(volume v1alpha1.Volume) *report.Report {
	lacks := "No targeted StatefulSet has a claim template %q; they have [%s]."
	if e.policy.Spec.Target.Deployment != "" {
		lacks = "The Deployment's pods have no PVC as their volume %q; they have [%s]."
	}
	said := report.Stall(v1alpha1.ReasonUnknownVolume, lacks+" Correct the name in spec.volumes, or remove the entry.",
		volume.Name, report.Clip(strings.Join(slices.Sorted(maps.Keys(e.templates)), ", "), report.MaxQuote))
	if volume.AutoGrow != nil {
		said.Message += " Its autoGrow applies to no volume."
	}
	return said
}

// inDoubt finds a stray entry that may be meant for a volume with none, and may allow less or declare something else for it.
func (e entries) inDoubt(volume string) *report.Report {
	for _, fault := range e.faults {
		if fault.stray && model.Override(e.policy, volume).Name == "" {
			return fault.report
		}
	}
	return nil
}

// againstNew finds a fault that keeps some volumes from coming or going.
func (e entries) againstNew(volumes ...string) *report.Report {
	for _, volume := range volumes {
		if i := slices.IndexFunc(e.faults, func(fault entryFault) bool { return fault.entry.Name == volume }); i >= 0 {
			return e.faults[i].report
		}
		if doubt := e.inDoubt(volume); doubt != nil {
			return doubt
		}
	}
	return nil
}

// againstRestart finds a fault that holds up a restart. A claim that exists stalls by itself on a class that does not.
func (e entries) againstRestart(next *Candidate) *report.Report {
	volumes := slices.Clone(next.Lacks)
	for _, n := range next.restarts {
		if n.Claim == nil {
			volumes = append(volumes, n.Move.Volume)
		} else if doubt := e.inDoubt(n.Volume.Name); doubt != nil {
			return doubt
		}
	}
	return e.againstNew(volumes...)
}

// holdInDoubt stalls what needs no restart. A restart is held as a whole, since its change checks that it serves every need.
func (e entries) holdInDoubt(needs []need.Need) {
	for i := range needs {
		n := &needs[i]
		if doubt := e.inDoubt(n.Volume.Name); doubt != nil && (n.Way == v1alpha1.ExpansionOnline || n.Modify) {
			n.Way, n.Modify, n.Report = "", false, doubt
		}
	}
}

// WithEntries puts the first fault in spec.volumes ahead of all else that a policy says.
func (r *Rollout) WithEntries(said report.Report) report.Report {
	if len(r.entries.faults) > 0 {
		said = *r.entries.faults[0].report
	}
	said.Message += r.entries.autoGrowLeftBehind()
	return said
}

// autoGrowLeftBehind speaks of a volume that has taken the place of one with autoGrow, and has none.
func (e entries) autoGrowLeftBehind() string {
	for _, heir := range e.policy.Spec.Volumes {
		for _, source := range heir.From {
			if heir.AutoGrow == nil && e.templates[heir.Name] && !e.templates[source.Volume] && model.Override(e.policy, source.Volume).AutoGrow != nil {
				return fmt.Sprintf(" Volume %s does not get the autoGrow of volume %s. Give it its own in spec.volumes, or remove the entry %[2]s.",
					heir.Name, source.Volume)
			}
		}
	}
	return ""
}
