package volume

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/template/pending"
	"stowage.dev/stowage/test/kube"
)

// author is the user's field manager.
const author = "deployer"

type user struct {
	client.Client
	// manifest and declared are the user's files, and the others those files before the flow.
	manifest, firstManifest *appsv1.StatefulSet
	declared, firstDeclared v1alpha1.VolumePolicySpec
	// applied is the last manifest that the API server took.
	applied   *appsv1.StatefulSet
	installed bool
	// interrupted means that the user has made the flow's own pause.
	interrupted bool
	deletedSets sets.Set[types.UID]
	// next are steps to take in order, each until it reports success.
	next []func() bool
}

func (u *user) declaredFor(volume string) (size resource.Quantity, class string) {
	for _, template := range u.applied.Spec.VolumeClaimTemplates {
		if template.Name == volume {
			size, class = *kube.Request(&template), *template.Spec.StorageClassName
		}
	}
	override := model.Override(&v1alpha1.VolumePolicy{Spec: u.declared}, volume)
	return ptr.Deref(override.Size, size), *cmp.Or(override.StorageClassName, &class)
}

// do takes the steps as far as it can now, and leaves the rest to the user's later turns.
func (s *site) do(steps ...func() bool) {
	u := &s.user
	for u.next = append(u.next, steps...); len(u.next) > 0 && u.next[0](); {
		u.next = u.next[1:]
	}
}

func (s *site) runUser() {
	if s.do(); s.flow.react != nil && len(s.user.next) == 0 {
		s.flow.react(s)
	}
}

func (s *site) applyPolicy() bool {
	if policy := s.policy(); policy != nil {
		if !equality.Semantic.DeepEqual(policy.Spec, s.user.declared) {
			policy = policy.DeepCopy()
			policy.Spec = *s.user.declared.DeepCopy()
			s.must(s.user.Update(s.t.Context(), policy))
		}
	} else {
		s.create(s.user, &v1alpha1.VolumePolicy{ObjectMeta: s.named(setName), Spec: *s.user.declared.DeepCopy()})
	}
	return true
}

// applySet is an apply, and what Stowage's webhook makes of it.
func (s *site) applySet() bool {
	u := &s.user
	if stored := s.set(); stored == nil {
		set := &appsv1.StatefulSet{ObjectMeta: s.named(setName), Spec: *u.manifest.Spec.DeepCopy()}
		s.create(u, set)
		u.manifest.Spec = set.Spec // With its defaults.
	} else {
		// It is sent even if it equals the stored set, from which a revert differs only in spelling.
		sent := stored.DeepCopy()
		sent.Spec = *u.manifest.Spec.DeepCopy()
		_, err := pending.RecordBy(author, stored, sent)
		s.must(err)
		if !s.accepted(u.Update(s.t.Context(), sent)) {
			return false
		}
	}
	u.applied, u.installed = u.manifest.DeepCopy(), true
	return true
}

// accepted is false while the chart's admission policy guards the set.
func (s *site) accepted(err error) bool {
	if !apierrors.IsForbidden(err) {
		s.must(err)
	}
	return err == nil
}

func (s *site) deleteSet() bool {
	u, set := &s.user, s.set()
	was := u.installed
	if u.installed = false; set == nil {
		return true
	}
	if !s.accepted(u.Delete(s.t.Context(), set)) {
		u.installed = was
		return false
	}
	u.deletedSets.Insert(set.UID)
	return true
}

func (s *site) createService() bool {
	s.create(s.user, &corev1.Service{ObjectMeta: s.named(setName), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}})
	return true
}

func (s *site) deleteService() bool {
	s.delete(s.user, &corev1.Service{ObjectMeta: s.named(setName)})
	return true
}

func (s *site) install() { s.do(s.createService, s.applySet) }

// uninstall goes in Helm's order.
func (s *site) uninstall() { s.do(s.deleteService, s.deleteSet) }

// useVolumes gives the manifest these templates, each like its first, and mounts them.
func useVolumes(manifest *appsv1.StatefulSet, names ...string) {
	model, container := manifest.Spec.VolumeClaimTemplates[0], &manifest.Spec.Template.Spec.Containers[0]
	manifest.Spec.VolumeClaimTemplates, container.VolumeMounts = nil, nil
	for _, name := range names {
		template := model.DeepCopy()
		template.Name = name
		manifest.Spec.VolumeClaimTemplates = append(manifest.Spec.VolumeClaimTemplates, *template)
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
	}
}

func hasTemplate(set *appsv1.StatefulSet, name string) bool {
	return slices.ContainsFunc(set.Spec.VolumeClaimTemplates, func(template corev1.PersistentVolumeClaim) bool { return template.Name == name })
}
