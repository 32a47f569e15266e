package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/manifest"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/deployment"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// applyClaims edits the claims of targeted Deployments as an apply through the webhook would. A claim comes before its Deployment and its
// policy, so those count as they are now.
func (o overlay) applyClaims(file *manifest.Namespace) {
	stored := pick.ByName(o.Claims.Items)
	for i := range o.deployments.Items {
		d := &o.deployments.Items[i]
		before := model.InForce(pick.Where(o.policiesBefore, func(policy v1alpha1.VolumePolicy) bool { return deployment.Targets(&policy, d.Name) }))
		for _, volume := range deployment.Volumes(d) {
			if live, sent := stored[volume.Claim], pick.Named(file.Claims, volume.Claim); live != nil && sent != nil && live.Spec.VolumeName != "" {
				o.refusedClaims[d.Name] = errors.Join(o.refusedClaims[d.Name], o.applyClaim(live, sent, volume.Name, before))
			}
		}
		if sent := pick.Named(file.Deployments, d.Name); sent != nil {
			d.Labels, d.Annotations = labels.Merge(d.Labels, sent.Labels), labels.Merge(d.Annotations, sent.Annotations)
		}
	}
}

func (o overlay) applyClaim(live, sent *corev1.PersistentVolumeClaim, volume string, policies []v1alpha1.VolumePolicy) error {
	updated := live.DeepCopy()
	spec := &updated.Spec
	spec.AccessModes, spec.Resources, spec.StorageClassName, spec.VolumeMode = sent.Spec.AccessModes, sent.Spec.Resources, sent.Spec.StorageClassName, cmp.Or(sent.Spec.VolumeMode, spec.VolumeMode)
	overridden := len(policies) > 0 && model.Override(&policies[0], volume).Size != nil
	err := pending.RecordClaim(live, updated, o.Classes.Expands(live) && !overridden)
	if asked, _ := pending.Claim(updated); asked != nil && len(policies) == 0 {
		err = fmt.Errorf("its Deployment has no VolumePolicy yet, so Kubernetes refuses this edit. Give the Deployment the annotation %s first, and then send it", v1alpha1.AllowAnnotation)
	}
	if err != nil {
		return fmt.Errorf("PVC %s: %w", live.Name, err)
	}
	*live = *updated
	return nil
}

// deploymentEdits has the smallest policy for each Deployment that has none, and whose claims would be refused.
func (o overlay) deploymentEdits() (edits []fileEdit) {
	for _, name := range slices.Sorted(maps.Keys(o.refusedClaims)) {
		if o.refusedClaims[name] != nil && !slices.ContainsFunc(o.Policies, func(policy v1alpha1.VolumePolicy) bool { return deployment.Targets(&policy, name) }) {
			edits = append(edits, fileEdit{Edit: Edit{After: &v1alpha1.VolumePolicy{
				ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: name}, Spec: v1alpha1.VolumePolicySpec{Target: v1alpha1.Target{Deployment: name}},
			}}})
		}
	}
	return edits
}
