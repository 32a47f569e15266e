package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/view"
	"stowage.dev/stowage/internal/crd"
	"stowage.dev/stowage/internal/volume/preview"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// reasonEditRefused blocks a plan whose StatefulSet the API server or the webhook would turn away.
const reasonEditRefused = "EditRefused"

func (a *app) planFiles(ctx context.Context, files []string, allow v1alpha1.Allow) ([]view.Plan, error) {
	c, err := a.connect()
	if err != nil {
		return nil, err
	}
	read, err := readManifests(files, c.namespace)
	if err != nil {
		return nil, err
	}
	schemas := admission{definitions: map[string]crd.Definition{}, warnings: read.namesakes}
	var plans []view.Plan
	for _, c.namespace = range slices.Sorted(maps.Keys(read.namespaces)) {
		s, err := c.inventoryForPlan(ctx)
		if err != nil {
			return nil, err
		}
		file := read.namespaces[c.namespace]
		policies, err := schemas.admit(ctx, s, file.own)
		if err != nil {
			return nil, err
		}
		if s.classes.All, err = withClasses(s.classes.All, read.classes); err != nil {
			return nil, err
		}
		more, err := layOver(s, file.sets, policies).plans(ctx, allow)
		if err != nil {
			return nil, err
		}
		plans = append(plans, more...)
	}
	for _, warning := range slices.Compact(slices.Sorted(slices.Values(schemas.warnings))) {
		a.warn(warning)
	}
	return plans, nil
}

// overlay is an inventory as it would be once some manifests were applied.
type overlay struct {
	*inventory
	// livePolicies are as they were before, by name.
	livePolicies map[string]*v1alpha1.VolumePolicy
	// positions are those of the file's policies, by name.
	positions map[string]int
	// applied are the file's sets, by name.
	applied map[string]*appliedSet
}

// fileEdit is what the files do to one policy.
type fileEdit struct {
	edit
	// inFile means that they hold the policy, at a position.
	inFile   bool
	position int
	// madeUp means that a set has no policy, and would have none.
	madeUp bool
}

func layOver(s *inventory, sets []sentSet, policies []sentPolicy) overlay {
	o := overlay{inventory: s, livePolicies: byName(slices.Clone(s.policies)), positions: map[string]int{}, applied: map[string]*appliedSet{}}
	var newPolicies []v1alpha1.VolumePolicy
	livePolicies := byName(s.policies)
	for _, sent := range policies {
		o.positions[sent.Name] = sent.position
		if live := livePolicies[sent.Name]; live != nil {
			live.Spec = sent.Spec
		} else {
			newPolicies = append(newPolicies, sent.VolumePolicy)
		}
	}
	var newSets []appsv1.StatefulSet
	liveSets := byName(s.sets.Items)
	for _, sent := range sets {
		o.applied[sent.Name] = applySet(liveSets[sent.Name], sent)
		if liveSets[sent.Name] == nil {
			newSets = append(newSets, *sent.StatefulSet)
		}
	}
	s.policies, s.sets.Items = append(s.policies, newPolicies...), append(s.sets.Items, newSets...)
	return o
}

func (o overlay) plans(ctx context.Context, allow v1alpha1.Allow) ([]view.Plan, error) {
	o.findReverts(ctx)
	o.followDefaultClass()
	edits := o.edits()
	if err := o.dryRuns(ctx, edits); err != nil {
		return nil, err
	}
	var plans []view.Plan
	for _, e := range edits {
		if e.after.Spec.Target.ClaimSelector == nil {
			e.after = e.after.DeepCopy() // Its volumes may be those of the policy before.
			setAllow(e.after, allow)
		}
		p, err := o.plan(ctx, e.edit)
		if err != nil {
			return nil, err
		}
		// A set that has neither a policy nor a volume is shown only if it would be refused.
		matters := !e.madeUp
		for _, set := range o.targets(e.after) {
			sent := o.applied[set.Name]
			if sent == nil {
				continue
			}
			refusal := o.refusal(e, set)
			if refusal != nil {
				p.Blockers = append(p.Blockers, preview.Blocker{Reason: reasonEditRefused, Message: fmt.Sprintf("StatefulSet %s: %v.", set.Name, refusal)})
			}
			p.Notes = append(p.Notes, o.setNotes(e, set)...)
			matters = matters || refusal != nil || sent.editsTemplates || len(set.Spec.VolumeClaimTemplates) > 0
		}
		if p.Notes = append(p.Notes, e.notes()...); matters {
			plans = append(plans, p)
		}
	}
	return plans, nil
}

// edits has the policies that the file holds or concerns, and the smallest one for each set that has none.
func (o overlay) edits() []fileEdit {
	var edits []fileEdit
	applied := func(set *appsv1.StatefulSet) bool { return o.applied[set.Name] != nil }
	for _, policy := range o.policies {
		if position, inFile := o.positions[policy.Name]; inFile || slices.ContainsFunc(o.targets(&policy), applied) {
			edits = append(edits, fileEdit{edit: edit{before: o.livePolicies[policy.Name], after: &policy}, inFile: inFile, position: position})
		}
	}
	for i := range o.sets.Items {
		if set := &o.sets.Items[i]; applied(set) && len(o.index().policies[set.Name]) == 0 {
			edits = append(edits, fileEdit{edit: edit{after: smallestPolicy(set)}, madeUp: true})
		}
	}
	return edits
}

func (o overlay) setNotes(e fileEdit, set *appsv1.StatefulSet) []string {
	sent := o.applied[set.Name]
	notes := slices.Clone(sent.caveats)
	switch {
	case sent.isNew:
		notes = append(notes, o.missingClasses(e.after, set)...)
		return append(notes, fmt.Sprintf("Namespace %s has no StatefulSet %s yet. If this is an upgrade, check -n and the release's name.", o.namespace, set.Name))
	case e.madeUp && !sent.editsTemplates:
		return append(notes, o.noPolicyYet(set.Name))
	case o.needsFilesPolicy(e, set) && e.position < sent.position:
		notes = append(notes, fmt.Sprintf("StatefulSet %s is accepted only once this VolumePolicy is in force. `kubectl apply` keeps the file's order. "+
			"Helm, Flux and Argo CD send the StatefulSet first, so with them apply the policy in a release before this one.", set.Name))
	}
	return append(notes, overridden(e.after, set)...)
}

// missingClasses are no blockers for a new set, as volumes that are made by hand may name any class.
func (o overlay) missingClasses(policy *v1alpha1.VolumePolicy, set *appsv1.StatefulSet) []string {
	var notes []string
	volumes, _ := statefulset.Declared(policy, set) // The policy stalls on an error.
	for _, volume := range volumes {
		if class := ptr.Deref(volume.Class, ""); class != "" && !o.classes.Has(class) {
			notes = append(notes, fmt.Sprintf("There is no StorageClass %s, so the claims of %s bind only to volumes that are made by hand. %s",
				class, volume.Name, suggest(class, namesOf(o.classes.All))))
		}
	}
	return notes
}

func (e fileEdit) notes() []string {
	byPlugin := func(write metav1.ManagedFieldsEntry) bool { return write.Manager == fieldManager }
	if e.inFile && e.before != nil && !e.changesNothing() && workloadOf(e.before).kind == "" && slices.ContainsFunc(e.before.ManagedFields, byPlugin) {
		return []string{"But for a pause, this takes the file's policy whole. An apply would keep what this plugin has set and the file does not mention."}
	}
	return nil
}
