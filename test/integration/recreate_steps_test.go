package integration

import (
	"net/http"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// This file takes a recreate to each of the points at which a test steps in.

func recreating() *policyBuilder { return policy().Sync(v1alpha1.TemplateSyncAuto) }

// editAndGrow edits the set's size to 2Gi and grows its claims. It returns the set as that edit left it.
func (s scene) editAndGrow(b *setBuilder) *appsv1.StatefulSet {
	s.Helper()
	set := s.mustApply(b.Size("2Gi"))
	s.growUntilReady("2Gi")
	return set
}

// holdAtMark keeps the recreate of a set that deletes its claims from getting past its first step.
func (s scene) holdAtMark() (lift func()) {
	s.Helper()
	return s.addRule(admissionv1.Update, "", "persistentvolumeclaims", "!('"+v1alpha1.RecreatingAnnotation+"' in object.metadata.?annotations.orValue({}))", func() error {
		return edit(s, admin, s.claim("data-db-0"), func(claim *corev1.PersistentVolumeClaim) {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.RecreatingAnnotation, "old")
		}, client.DryRunAll)
	})
}

func (s scene) awaitMark() *appsv1.StatefulSet {
	s.Helper()
	var set *appsv1.StatefulSet
	must.Await(s, "the set to be marked", func() (bool, any) {
		set = s.set()
		return set.Annotations[v1alpha1.RecreatingAnnotation] == string(set.UID), list(s, &v1alpha1.VolumePolicyList{}).Items
	})
	return set
}

// awaitDelete stops where the set is terminating, and checks that the delete can take no pod and no claim with it.
func (s scene) awaitDelete() {
	s.Helper()
	var set *appsv1.StatefulSet
	must.Await(s, "the set to be deleted", func() (bool, any) {
		set = s.set()
		return set.DeletionTimestamp != nil, list(s, &v1alpha1.VolumePolicyList{}).Items
	})
	if !slices.Equal(set.Finalizers, []string{metav1.FinalizerOrphanDependents}) {
		s.Fatalf("The set was deleted with the finalizers %v, which would not orphan its pods.", set.Finalizers)
	}
	for _, claim := range s.claims() {
		outlasts := slices.ContainsFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool {
			return owner.UID == get[corev1.Namespace](s, s.namespace).UID
		})
		if len(claim.OwnerReferences) > 0 && !outlasts {
			s.Errorf("The set was deleted while claim %s had only the owners %v.", claim.Name, claim.OwnerReferences)
		}
	}
}

// enterGap stops where there is no set, and keeps the manager from seeing so.
func (s scene) enterGap() (thaw func()) {
	s.Helper()
	s.awaitDelete()
	thaw = s.freezeManager()
	s.orphanPods()
	return thaw
}

func createsSet(c call) bool {
	return c.method == http.MethodPost && c.resource == "statefulsets" && !c.dryRun
}

func (s scene) stirUntilRehearsed() {
	s.Helper()
	before := len(managerTraffic.writesIn(s.namespace))
	s.poke(s.pod())
	must.Await(s, "another rehearsal", func() (bool, any) {
		since := managerTraffic.writesIn(s.namespace)[before:]
		return slices.ContainsFunc(since, func(c call) bool { return c.dryRun && c.code == http.StatusForbidden }), since
	})
}

func (s scene) journals() []corev1.Secret {
	s.Helper()
	var secrets corev1.SecretList
	must.Succeed(s, admin.List(s.Context(), &secrets, client.InNamespace(operatorNamespace), client.MatchingLabels{"stowage.dev/namespace": s.namespace}))
	return secrets.Items
}

// awaitEnd waits for a recreate under way to lose its journal. After that nothing can make the set again.
// The StatefulSet controller sees any new set meanwhile.
func (s scene) awaitEnd() {
	s.Helper()
	must.Await(s, "the journal to go", func() (bool, any) {
		if set := find[appsv1.StatefulSet](s, db); set != nil && set.Status.ObservedGeneration == 0 && set.Annotations[v1alpha1.RecreatingAnnotation] == "" &&
			slices.ContainsFunc(s.claims(), isPinned) {
			s.acknowledge(set)
		}
		var left []string
		for _, journal := range s.journals() {
			left = append(left, string(journal.Data["journal.json"]))
		}
		return len(left) == 0, left
	})
}

func isPinned(claim corev1.PersistentVolumeClaim) bool {
	return claim.Annotations[v1alpha1.RecreatingAnnotation] != "" ||
		slices.ContainsFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "Namespace" })
}

// finishRecreate plays the rest of a recreate, and returns the new set as the manager left it.
func (s scene) finishRecreate() *appsv1.StatefulSet {
	s.Helper()
	s.awaitDelete()
	s.orphanPods()
	s.awaitEnd()
	return s.set()
}

func (s scene) wantNoSet() {
	s.Helper()
	if set := find[appsv1.StatefulSet](s, db); set != nil {
		s.Errorf("The set is back, with the annotations %v.", set.Annotations)
	}
}

func (s scene) wantRetention(set *appsv1.StatefulSet, want appsv1.PersistentVolumeClaimRetentionPolicyType) {
	s.Helper()
	if got := *set.Spec.PersistentVolumeClaimRetentionPolicy; got.WhenDeleted != want || got.WhenScaled != want {
		s.Errorf("The retention policy is %+v, want %s.", got, want)
	}
}

const ruleSays = "StatefulSets are frozen this week"

// forbid adds an admission rule against one operation on this namespace's sets.
func (s scene) forbid(operation admissionv1.OperationType) (lift func()) {
	s.Helper()
	return s.addRule(operation, "apps", "statefulsets", "false", func() error {
		set := statefulSet().Build()
		if set.Namespace = s.namespace; operation == admissionv1.Create {
			return admin.Create(s.Context(), set, client.DryRunAll)
		}
		return admin.Delete(s.Context(), set, client.DryRunAll)
	})
}

// addRule returns once the rule refuses a breach.
func (s scene) addRule(operation admissionv1.OperationType, group, resource, expression string, breach func() error) (lift func()) {
	s.Helper()
	name := metav1.ObjectMeta{Name: s.namespace}
	rule := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.namespace}},
			ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{operation},
				Rule:       admissionv1.Rule{APIGroups: []string{group}, APIVersions: []string{"v1"}, Resources: []string{resource}},
			}}},
		},
		Validations: []admissionv1.Validation{{Expression: expression, Message: ruleSays, Reason: new(metav1.StatusReasonForbidden)}},
	}}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: rule.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	must.Succeed(s, admin.Create(s.Context(), rule))
	must.Succeed(s, admin.Create(s.Context(), binding))
	must.Await(s, "the rule to take effect", func() (bool, any) {
		err := breach()
		return apierrors.IsForbidden(err), err
	})
	return func() { must.Succeed(s, admin.Delete(s.Context(), binding)) }
}
