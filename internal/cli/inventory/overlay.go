package inventory

import (
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/crd"
	"stowage.dev/stowage/internal/cli/failure"
	"stowage.dev/stowage/internal/cli/manifest"
	"stowage.dev/stowage/internal/cli/view"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/kit/untrusted"
	"stowage.dev/stowage/internal/volume/inherit"
	"stowage.dev/stowage/internal/volume/preview"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// reasonEditRefused blocks a plan whose StatefulSet the API server or the webhook would turn away.
const reasonEditRefused = "EditRefused"

// PlanManifests plans for each policy that some files hold or concern. The warnings say what the plans leave open.
func PlanManifests(ctx context.Context, c cluster.Cluster, read manifest.Files, allow v1alpha1.Allow) (plans []view.Plan, warnings []string, _ error) {
	schemas := admission{definitions: map[string]crd.Definition{}, warnings: read.Namesakes}
	clusterWide, err := schemas.admitCluster(ctx, c, read.ClusterPolicies)
	if err == nil {
		err = addNamespaces(ctx, c, read)
	}
	if err != nil {
		return nil, nil, err
	}
	for _, c.Namespace = range slices.Sorted(maps.Keys(read.Namespaces)) {
		s, err := ReadForPlan(ctx, c)
		if err != nil {
			return nil, nil, err
		}
		file := read.Namespaces[c.Namespace]
		policies, err := schemas.admit(ctx, s, file.Own)
		if err != nil {
			return nil, nil, err
		}
		if s.Classes.All, err = manifest.WithClasses(s.Classes.All, read.Classes); err != nil {
			return nil, nil, err
		}
		o := layOver(s, file.Sets, policies)
		o.applyClaims(file)
		if err := o.inherit(ctx, clusterWide); err != nil {
			return nil, nil, err
		}
		more, err := o.plans(ctx, allow)
		if err != nil {
			return nil, nil, err
		}
		plans = append(plans, more...)
	}
	return plans, slices.Compact(slices.Sorted(slices.Values(schemas.warnings))), nil
}

// overlay is an inventory as it would be once some manifests were applied.
type overlay struct {
	*Inventory
	// livePolicies are as they were before, by name.
	livePolicies   map[string]*v1alpha1.VolumePolicy
	policiesBefore []v1alpha1.VolumePolicy
	// refusedClaims has an entry for each Deployment whose claims are in the file, by name. It is nil if they would be accepted.
	refusedClaims map[string]error
	// positions are those of the file's policies, by name.
	positions map[string]int
	// applied are the file's sets, by name.
	applied map[string]*appliedSet
	// webhookPolicies are what sets inherit at the moment when they are sent, by the set's name.
	webhookPolicies map[string]*v1alpha1.VolumePolicy
}

// fileEdit is what the files do to one policy.
type fileEdit struct {
	Edit
	// inFile means that they hold the policy, at a position.
	inFile   bool
	position int
	// madeUp means that a set has no policy, and would have none.
	madeUp bool
}

func layOver(s *Inventory, sets []manifest.Set, policies []sentPolicy) overlay {
	o := overlay{
		Inventory: s, livePolicies: pick.ByName(slices.Clone(s.Policies)), positions: map[string]int{}, applied: map[string]*appliedSet{},
		webhookPolicies: map[string]*v1alpha1.VolumePolicy{}, policiesBefore: slices.Clone(s.Policies), refusedClaims: map[string]error{},
	}
	var newPolicies []v1alpha1.VolumePolicy
	livePolicies := pick.ByName(s.Policies)
	for _, sent := range policies {
		o.positions[sent.Name] = sent.position
		if live := livePolicies[sent.Name]; live != nil {
			live.Spec = sent.Spec
			inherit.Disinherit(live)
		} else {
			newPolicies = append(newPolicies, sent.VolumePolicy)
		}
	}
	var newSets []appsv1.StatefulSet
	liveSets := pick.ByName(s.Sets.Items)
	for _, sent := range sets {
		o.applied[sent.Name] = applySet(liveSets[sent.Name], sent)
		if liveSets[sent.Name] == nil {
			newSets = append(newSets, *sent.StatefulSet)
		}
	}
	s.Policies, s.Sets.Items = append(s.Policies, newPolicies...), append(s.Sets.Items, newSets...)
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
		if e.After.Spec.Target.ClaimSelector == nil {
			e.After = e.After.DeepCopy() // Its volumes may be those of the policy before.
			SetAllow(e.After, allow)
		}
		p, err := o.Plan(ctx, e.Edit)
		if err != nil {
			return nil, err
		}
		if refusal := o.refusedClaims[e.After.Spec.Target.Deployment]; refusal != nil {
			p.Blockers = append(p.Blockers, preview.Blocker{Reason: reasonEditRefused, Message: refusal.Error() + "."})
		}
		// A set that has neither a policy nor a volume is shown only if it would be refused.
		matters := !e.madeUp
		for _, set := range o.targets(e.After) {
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
	for _, policy := range o.Policies {
		_, hasClaims := o.refusedClaims[policy.Spec.Target.Deployment]
		if position, inFile := o.positions[policy.Name]; inFile || hasClaims || slices.ContainsFunc(o.targets(&policy), applied) {
			edits = append(edits, fileEdit{Edit: Edit{Before: o.livePolicies[policy.Name], After: &policy}, inFile: inFile, position: position})
		}
	}
	for i := range o.Sets.Items {
		if set := &o.Sets.Items[i]; applied(set) && len(o.index().policies[set.Name]) == 0 {
			edits = append(edits, fileEdit{Edit: Edit{After: smallestPolicy(set)}, madeUp: true})
		}
	}
	return append(edits, o.deploymentEdits()...)
}

func (o overlay) setNotes(e fileEdit, set *appsv1.StatefulSet) []string {
	sent := o.applied[set.Name]
	notes := slices.Clone(sent.caveats)
	switch {
	case sent.isNew:
		notes = append(notes, o.missingClasses(e.After, set)...)
		return append(notes, fmt.Sprintf("Namespace %s has no StatefulSet %s yet. If this is an upgrade, check -n and the release's name.", o.Namespace, set.Name))
	case e.madeUp && !sent.editsTemplates:
		return append(notes, o.NoPolicyYet(set.Name))
	case o.needsFilesPolicy(e, set) && e.position < sent.position:
		notes = append(notes, fmt.Sprintf("StatefulSet %s is accepted only once this VolumePolicy is in force. `kubectl apply` keeps the file's order. "+
			"Helm, Flux and Argo CD send the StatefulSet first, so with them apply the policy in a release before this one.", set.Name))
	}
	return append(notes, overridden(e.After, set)...)
}

// missingClasses are no blockers for a new set, as volumes that are made by hand may name any class.
func (o overlay) missingClasses(policy *v1alpha1.VolumePolicy, set *appsv1.StatefulSet) []string {
	var notes []string
	volumes, _ := statefulset.Declared(policy, set) // The policy stalls on an error.
	for _, volume := range volumes {
		if class := ptr.Deref(volume.Class, ""); class != "" && !o.Classes.Has(class) {
			notes = append(notes, fmt.Sprintf("There is no StorageClass %s, so the PVCs of %s bind only to PVs that are created by hand. %s",
				class, volume.Name, failure.Suggest(class, pick.Names(o.Classes.All))))
		}
	}
	return notes
}

func (e fileEdit) notes() []string {
	if origin := inherit.Origin(e.After); origin != "" {
		return []string{"This policy is inherited from " + origin + "."}
	}
	byPlugin := func(write metav1.ManagedFieldsEntry) bool { return write.Manager == cluster.FieldManager }
	if e.inFile && e.Before != nil && !e.ChangesNothing() && cluster.WorkloadOf(e.Before).Kind == "" && slices.ContainsFunc(e.Before.ManagedFields, byPlugin) {
		return []string{"This plan uses the policy as the file has it, except for spec.paused. An apply would also keep the fields that this plugin has set and the file omits."}
	}
	return nil
}

// findReverts recognises a file that takes back an update which is staged under OnDelete: the set then has its pods'
// revision again. For a user who may not read that revision, the update stays staged.
func (o overlay) findReverts(ctx context.Context) {
	for name, sent := range o.applied {
		set, pods := o.index().sets[name], o.index().pods[name]
		if sent.reshapes || set.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType || len(pods) == 0 {
			continue
		}
		var (
			revision appsv1.ControllerRevision
			earlier  appsv1.StatefulSet
		)
		key := client.ObjectKey{Namespace: o.Namespace, Name: pods[0].Labels[appsv1.StatefulSetRevisionLabel]}
		if key.Name != set.Status.UpdateRevision && o.Get(ctx, key, &revision) == nil &&
			untrusted.Unmarshal[untrusted.Set](revision.Data.Raw, &earlier) == nil && manifest.SamePod(set.Spec.Template, earlier.Spec.Template) {
			set.Status.UpdateRevision = key.Name
		}
	}
}
