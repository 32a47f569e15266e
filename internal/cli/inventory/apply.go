package inventory

import (
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/failure"
	"stowage.dev/stowage/internal/cli/manifest"
	"stowage.dev/stowage/internal/volume/inherit"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// appliedSet is what becomes of a file's set on its way to the API server.
type appliedSet struct {
	// request is the whole set, as the API server would get it.
	request  *appsv1.StatefulSet
	position int
	isNew    bool
	// editsTemplates means that Kubernetes refuses the request unless the webhook takes it, and edited names what for. reshapes means
	// that it takes a recreate.
	editsTemplates, reshapes bool
	edited                   string
	// repeats means that it asks for no more than the set's pending edit has, which the webhook takes with no policy.
	repeats bool
	edits   []pending.Edit
	// refusal holds whatever the policy.
	refusal error
	caveats []string
}

// applySet edits a live set, if there is one, as an apply through the webhook would.
func applySet(live *appsv1.StatefulSet, sent manifest.Set) *appliedSet {
	a := &appliedSet{request: sent.DeepCopy(), position: sent.Position, isNew: live == nil, edited: "its claim templates", refusal: sent.Unknown}
	if a.isNew {
		return a
	}
	a.request = manifest.Merge(live, sent)
	stored := a.request.DeepCopy()
	edits, err := pending.Record(live, stored)
	if err != nil {
		a.refusal = cmp.Or(a.refusal, err)
		return a
	}
	// Record has refused a stored size that would take hours to compare.
	a.editsTemplates = pending.EditsImmutable(live, a.request)
	if fields := pending.ImmutableChanges(live, a.request); len(fields) > 0 {
		a.edited = failure.Either(fields)
	}
	a.edits, a.repeats = edits, !template.AsksMore(live, stored, edits)
	a.refusal = cmp.Or(a.refusal, manifest.CheckVersion(sent, live), manifest.CheckStrategy(sent, stored))
	a.reshapes = statefulset.NeedsRecreate(stored)
	statefulset.StageUpdate(stored, live.Spec.Template)
	*live = *stored
	return a
}

// followDefaultClass is the part of the webhook that reads the claims.
func (o overlay) followDefaultClass() {
	for name, sent := range o.applied {
		set := o.index().sets[name]
		template.FormerClassesAfter(o.setOf(smallestPolicy(set), set), o.Classes, sent.edits).WriteTo(set)
	}
}

// refusal says why a set of the file would be turned away, given the policy that is in force when it is sent.
func (o overlay) refusal(e fileEdit, set *appsv1.StatefulSet) error {
	sent, check := o.applied[set.Name], template.CheckEdit
	if sent.isNew {
		check = template.CheckStart
	}
	_, mistyped := inherit.OfSet(set).Allow()
	switch err := cmp.Or(sent.refusal, check(e.After, o.setOf(e.After, set))); {
	case err != nil:
		return err
	case mistyped != nil && (e.madeUp || model.Inherited(e.After)):
		return mistyped
	case sent.reshapes && !sent.repeats && !e.madeUp && template.ReshapeOf(set).Check(e.After) != nil:
		return template.ReshapeOf(set).Check(e.After)
	case sent.editsTemplates && (e.madeUp || model.Inherited(e.After)) && !o.Installed:
		return fmt.Errorf("the API server refuses any edit of %s. Install Stowage, apply a VolumePolicy for the StatefulSet, and then this edit", sent.edited)
	case sent.editsTemplates && e.madeUp && !sent.repeats:
		return fmt.Errorf("it has no VolumePolicy yet, so Kubernetes refuses any edit of %s. Give it the annotation %s in the same manifest, "+
			"or apply a VolumePolicy for it first", sent.edited, v1alpha1.AllowAnnotation)
	case o.needsFilesPolicy(e, set) && e.position > sent.position:
		return fmt.Errorf("it is sent before the VolumePolicy that permits this edit of %s, and so is refused. "+
			"Apply VolumePolicy %s first, by itself or in a release that leaves the templates as they are, and then this edit", sent.edited, e.After.Name)
	default:
		return nil
	}
}

// needsFilesPolicy reports whether an edit of a set is refused until the file's policy has replaced the cluster's.
func (o overlay) needsFilesPolicy(e fileEdit, set *appsv1.StatefulSet) bool {
	sent := o.applied[set.Name]
	if !e.inFile || !sent.editsTemplates || sent.repeats {
		return false
	}
	before := o.policyBefore(e, set)
	return before == nil || (sent.reshapes && (!template.Recreates(before, set) || template.CheckEdit(before, o.setOf(before, set)) != nil))
}

// policyBefore is the one that the webhook finds for a set if that is sent first, or nil.
func (o overlay) policyBefore(e fileEdit, set *appsv1.StatefulSet) *v1alpha1.VolumePolicy {
	if e.Before != nil && statefulset.Targets(e.Before, set) && !model.Inherited(e.Before) {
		return e.Before
	}
	name := inherit.OfSet(set).PolicyName()
	return cmp.Or(o.webhookPolicies[name], o.livePolicies[name])
}
