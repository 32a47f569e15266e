package cli

import (
	"cmp"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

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
	// editsTemplates means that Kubernetes refuses the request unless the webhook takes it. reshapes means that it adds
	// or removes one.
	editsTemplates, reshapes bool
	// repeats means that it asks for no more than the set's wish has, which the webhook takes with no policy.
	repeats bool
	edits   []pending.Edit
	// refusal holds whatever the policy.
	refusal error
	caveats []string
}

// applySet edits a live set, if there is one, as an apply through the webhook would.
func applySet(live *appsv1.StatefulSet, sent sentSet) *appliedSet {
	a := &appliedSet{request: sent.DeepCopy(), position: sent.position, isNew: live == nil, refusal: sent.unknown}
	if a.isNew {
		return a
	}
	a.request = merged(live, sent)
	stored := a.request.DeepCopy()
	edits, err := pending.Record(live, stored)
	if err != nil {
		a.refusal = cmp.Or(a.refusal, err)
		return a
	}
	// Record has refused a stored size that would take hours to compare.
	a.editsTemplates = pending.EditsTemplates(live, a.request)
	a.edits, a.repeats = edits, !template.AsksMore(live, stored, edits)
	a.refusal = cmp.Or(a.refusal, checkVersion(sent, live), checkImmutable(live, stored), checkStrategy(sent, stored))
	added, removed := pending.Reshape(stored)
	a.reshapes = len(added)+len(removed) > 0
	statefulset.StageUpdate(stored, live.Spec.Template)
	*live = *stored
	return a
}

// followDefaultClass is the part of the webhook that reads the claims.
func (o overlay) followDefaultClass() {
	for name, sent := range o.applied {
		set := o.index().sets[name]
		template.FormerClassesAfter(o.setOf(smallestPolicy(set), set), o.classes, sent.edits).WriteTo(set)
	}
}

func checkImmutable(live, updated *appsv1.StatefulSet) error {
	if fields := pending.ImmutableChanges(live, updated); len(fields) > 0 {
		return fmt.Errorf("the API server refuses any change of %s, and with it the whole update. Put back what `kubectl get sts %s -n %s -o yaml` shows",
			either(fields), live.Name, live.Namespace)
	}
	return nil
}

// merged keeps what others than a set's owner commonly write, where the manifest is silent.
func merged(live *appsv1.StatefulSet, sent sentSet) *appsv1.StatefulSet {
	set := live.DeepCopy()
	set.Labels, set.Annotations = labels.Merge(live.Labels, sent.Labels), labels.Merge(live.Annotations, sent.Annotations)
	was, spec := set.Spec, &set.Spec
	sent.Spec.DeepCopyInto(spec)
	spec.Replicas, spec.Ordinals = cmp.Or(spec.Replicas, was.Replicas), cmp.Or(spec.Ordinals, was.Ordinals)
	spec.UpdateStrategy, spec.RevisionHistoryLimit = mergedStrategy(live, sent), cmp.Or(spec.RevisionHistoryLimit, was.RevisionHistoryLimit)
	if samePod(spec.Template, was.Template) {
		spec.Template = was.Template
	}
	return set
}

// refusal says why a set of the file would be turned away, given the policy that is in force when it is sent.
func (o overlay) refusal(e fileEdit, set *appsv1.StatefulSet) error {
	sent, check := o.applied[set.Name], template.CheckEdit
	if sent.isNew {
		check = template.CheckStart
	}
	switch err := cmp.Or(sent.refusal, check(e.after, o.setOf(e.after, set))); {
	case err != nil:
		return err
	case sent.editsTemplates && e.madeUp && !o.installed:
		return errors.New("the API server refuses any edit of its claim templates. Install Stowage, apply a VolumePolicy for the set, and then this edit")
	case sent.editsTemplates && e.madeUp && !sent.repeats:
		return errors.New("it has no VolumePolicy yet, so Kubernetes refuses any edit of its claim templates. Apply a VolumePolicy for it first, and then this edit")
	case o.needsFilesPolicy(e, set) && e.position > sent.position:
		return fmt.Errorf("it is sent before the VolumePolicy that permits this edit of its claim templates, and so is refused. "+
			"Apply VolumePolicy %s first, by itself or in a release that leaves the templates as they are, and then this edit", e.after.Name)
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
	return !e.covered(set) || (sent.reshapes && (!template.Recreates(e.before, set) || template.CheckEdit(e.before, o.setOf(e.before, set)) != nil))
}

// covered reports whether the policy targets a set already.
func (e edit) covered(set *appsv1.StatefulSet) bool {
	return e.before != nil && statefulset.Targets(e.before, set)
}
