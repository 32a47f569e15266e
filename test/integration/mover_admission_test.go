package integration

import (
	"maps"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

// newTeamScene runs db, whose pod has the labels team and tier, on a volume that can be moved.
func newTeamScene(t *testing.T) scene {
	s := newScene(t)
	s.run(statefulSet().With(func(set *appsv1.StatefulSet) {
		maps.Copy(set.Spec.Template.Labels, map[string]string{"team": "shop", "tier": "gold"})
	}))
	claim := s.claim("data-db-0")
	must.Succeed(s, admin.Create(t.Context(), &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: s.namespace},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: kube.Sized("1Gi"), AccessModes: claim.Spec.AccessModes,
			ClaimRef:               &corev1.ObjectReference{Namespace: s.namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "driver.test", VolumeHandle: "1"}},
		},
	}))
	must.Succeed(s, edit(s, admin, claim, func(claim *corev1.PersistentVolumeClaim) { claim.Spec.VolumeName = s.namespace }))
	return s
}

// demand refuses new pods and claims for which an expression is false. Its message names no label.
func (s scene) demand(expression string) {
	s.Helper()
	name := metav1.ObjectMeta{Name: s.namespace}
	s.create(&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.namespace}},
			ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods", "persistentvolumeclaims"}},
			}}},
		},
		Variables:   []admissionv1.Variable{{Name: "labels", Expression: "object.metadata.?labels.orValue({})"}},
		Validations: []admissionv1.Validation{{Expression: expression, Message: "house rules"}},
	}})
	s.create(&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: name.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}})
	must.Await(s, "the rule to take effect", func() (bool, any) {
		bare := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "bare"}, Spec: statefulSet().Build().Spec.Template.Spec}
		bare.Spec.Containers[0].VolumeMounts = nil
		err := admin.Create(s.Context(), bare, client.DryRunAll)
		return apierrors.IsInvalid(err) && strings.Contains(err.Error(), "house rules"), err
	})
}

func (s scene) shrinkWith(mover v1alpha1.Mover) {
	s.Helper()
	shrinking := policy().Volume("data").Size("512Mi")
	shrinking.policy.Spec.Allow, shrinking.policy.Spec.Mover = v1alpha1.AllowShrink, mover
	s.addPolicy(shrinking)
}

func (s scene) awaitMover() (mover corev1.Pod) {
	s.Helper()
	must.Await(s, "a mover", func() (bool, any) {
		pods := s.pods()
		i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Labels[v1alpha1.RoleLabel] != "" })
		if i >= 0 {
			mover = pods[i]
		}
		return i >= 0, s.policy().Status.Conditions
	})
	return mover
}

func TestAMoveTakesTheLabelsThatAdmissionDemands(t *testing.T) {
	t.Parallel()
	const team, app = `variables.labels[?'team'].orValue('') == 'shop'`, `'app' in variables.labels`
	for name, c := range map[string]struct {
		rule string
		// want are the mover's labels app, team and tier.
		want string
	}{
		"a team":                    {team, ",shop,"},
		"what the set selects, too": {team + " && " + app, "stowage,shop,"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTeamScene(t)
			s.demand(c.rule)

			s.shrinkWith(v1alpha1.Mover{})

			if has := s.awaitMover().Labels; strings.Join([]string{has["app"], has["team"], has["tier"]}, ",") != c.want {
				t.Errorf("The mover has the labels %v, want %s.", has, c.want)
			}
			if claims := s.claims(); len(claims) != 2 || claims[1].Labels["team"] != "shop" {
				t.Errorf("The claims are %v.", claims)
			}
			if change := s.changes()[0]; change.Labels[v1alpha1.NoBackupLabel] != "true" {
				t.Errorf("The change has the labels %v.", change.Labels)
			}
		})
	}
}

func TestTheRemedyForARefusedMoverWorks(t *testing.T) {
	s := newTeamScene(t)
	s.create(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}})
	s.create(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "copier"}})
	s.demand(`object.kind != 'Pod' || ('cost' in variables.labels && 'ticket' in object.metadata.annotations &&
		object.spec.serviceAccountName == 'copier' && object.spec.priorityClassName == '` + s.namespace + `')`)
	s.shrinkWith(v1alpha1.Mover{})
	policy := s.awaitStall(v1alpha1.ReasonRequestRefused, "house rules", "spec.mover.labels, annotations, serviceAccountName, priorityClassName")

	must.Succeed(s, edit(s, admin, policy, func(policy *v1alpha1.VolumePolicy) {
		policy.Spec.Mover = v1alpha1.Mover{
			Labels: map[string]string{"cost": "7"}, Annotations: map[string]string{"ticket": "7"}, ServiceAccountName: "copier", PriorityClassName: s.namespace,
		}
	}))

	if mover := s.awaitMover(); len(mover.Spec.Volumes) != 1 {
		t.Errorf("The mover has more than its claim: %v.", mover.Spec.Volumes)
	}
}

func TestLabelsThatWouldMakeTheMoverPartOfTheWorkloadAreRefused(t *testing.T) {
	t.Parallel()
	type labels = map[string]string
	for says, mover := range map[string]v1alpha1.Mover{
		"StatefulSet db":          {Labels: labels{"app": db}},
		"Service gold":            {Labels: labels{"tier": "gold"}},
		"PodDisruptionBudget all": {Labels: labels{"team": "shop"}},
		"stowage.dev/role":        {Labels: labels{"stowage.dev/role": "other"}},
		"sidecar.istio.io/inject": {Labels: labels{"sidecar.istio.io/inject": "true"}},
		"spec.mover.annotations":  {Annotations: labels{"stowage.dev/inspects": "true"}},
	} {
		t.Run(says, func(t *testing.T) {
			s := newTeamScene(t)
			s.create(&corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Name: "gold"}, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: labels{"tier": "gold"}},
			})
			s.create(&policyv1.PodDisruptionBudget{
				ObjectMeta: metav1.ObjectMeta{Name: "all"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels{"team": "shop"}}},
			})

			s.shrinkWith(mover)

			s.awaitStall(v1alpha1.ReasonInvalidSpec, says, "spec.mover.")
			if len(s.claims())+len(s.pods()) != 2 {
				t.Error("A claim or a pod was made.")
			}
		})
	}
}

func amounts(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for pair := range strings.FieldsSeq(text) {
		name, amount, _ := strings.Cut(pair, "=")
		list[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return list
}

func TestTheMoverFitsQuotasAndLimitRanges(t *testing.T) {
	t.Parallel()
	const container, pod = corev1.LimitTypeContainer, corev1.LimitTypePod
	for name, c := range map[string]struct {
		quota  string
		scope  corev1.ResourceQuotaScope
		limits corev1.LimitRangeItem
		given  *v1alpha1.MoverResources
		// want are the mover's limits.
		want string
	}{
		"no rule":                  {},
		"a quota of requests":      {quota: "requests.cpu=40m memory=1Gi"},
		"a quota of limits":        {quota: "limits.cpu=8 limits.memory=8Gi", want: "cpu=1 memory=512Mi"},
		"with little left":         {quota: "limits.cpu=300m limits.memory=100Mi", want: "cpu=150m memory=50Mi"},
		"one for other pods":       {quota: "limits.memory=8Gi", scope: corev1.ResourceQuotaScopeTerminating},
		"one for pods like it":     {quota: "limits.memory=8Gi", scope: corev1.ResourceQuotaScopeNotTerminating, want: "memory=512Mi"},
		"a minimum":                {limits: corev1.LimitRangeItem{Type: container, Min: amounts("cpu=100m memory=128Mi")}},
		"a minimum above the rest": {quota: "limits.memory=8Gi", limits: corev1.LimitRangeItem{Type: pod, Min: amounts("memory=1Gi")}, want: "memory=1Gi"},
		"a pod's maximum": {
			limits: corev1.LimitRangeItem{Type: pod, Max: amounts("cpu=20m memory=200Mi ephemeral-storage=1Gi")},
			want:   "cpu=20m memory=200Mi ephemeral-storage=128Mi",
		},
		"a low default":  {limits: corev1.LimitRangeItem{Type: container, Default: amounts("cpu=10m memory=2Gi")}, want: "cpu=10m memory=2Gi"},
		"a ratio":        {limits: corev1.LimitRangeItem{Type: container, MaxLimitRequestRatio: amounts("cpu=3 memory=1")}, want: "cpu=999m memory=512Mi"},
		"and a quota":    {quota: "requests.cpu=200m", limits: corev1.LimitRangeItem{Type: container, MaxLimitRequestRatio: amounts("cpu=2")}, want: "cpu=200m"},
		"a given limit":  {quota: "limits.cpu=8 limits.memory=8Gi", given: &v1alpha1.MoverResources{Limits: v1alpha1.Compute{Memory: new(resource.MustParse("2Gi"))}}, want: "cpu=1 memory=2Gi"},
		"a high request": {quota: "limits.memory=8Gi", given: &v1alpha1.MoverResources{Requests: v1alpha1.Compute{Memory: new(resource.MustParse("1Gi"))}}, want: "memory=1Gi"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTeamScene(t)
			if c.quota != "" {
				quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "compute"}, Spec: corev1.ResourceQuotaSpec{Hard: amounts(c.quota)}}
				if c.scope != "" {
					quota.Spec.Scopes = []corev1.ResourceQuotaScope{c.scope}
				}
				s.create(quota)
				editStatus(s, quota, func(quota *corev1.ResourceQuota) {
					quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: corev1.ResourceList{}}
					for name := range quota.Spec.Hard {
						quota.Status.Used[name] = resource.Quantity{}
					}
				})
			}
			if c.limits.Type != "" {
				s.create(&corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Name: "compute"}, Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{c.limits}}})
			}

			s.shrinkWith(v1alpha1.Mover{Resources: c.given})

			if has := s.awaitMover().Spec.Containers[0].Resources; !maps.EqualFunc(has.Limits, amounts(c.want), resource.Quantity.Equal) {
				t.Errorf("The mover has %v, want the limits %q.", has.String(), c.want)
			}
		})
	}
}

func TestAJournalIsLeftOutOfBackups(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet(), recreating())
	s.editAndGrow(statefulSet())
	s.awaitDelete()

	if has := s.journals()[0].Labels; has[v1alpha1.NoBackupLabel] != "true" {
		t.Errorf("The journal has the labels %v.", has)
	}
}

// Velero keeps a pod's finalizers and annotations, and its change is not in the backup.
func TestAPodThatIsRestoredWithItsHoldIsReleased(t *testing.T) {
	s := newScene(t)

	s.run(statefulSet().With(func(set *appsv1.StatefulSet) {
		set.Spec.Template.Finalizers, set.Spec.Template.Annotations = []string{v1alpha1.HoldFinalizer}, map[string]string{v1alpha1.HeldByAnnotation: "db-0-1"}
	}))

	must.Await(s, "the hold to go", func() (bool, any) { return len(s.pod().Finalizers) == 0, s.pod().ObjectMeta })
}

func TestAClaimGetsALabelsRealValueIfNoOtherIsAdmitted(t *testing.T) {
	s := newTeamScene(t)
	s.editSet(func(set *appsv1.StatefulSet) { set.OwnerReferences = statefulSet().Owned().Build().OwnerReferences })
	s.demand(`object.metadata.name.contains('mover') || variables.labels[?'app'].orValue('') == 'db'`)

	s.shrinkWith(v1alpha1.Mover{})

	if mover, claim := s.awaitMover(), s.claims()[1]; claim.Labels["app"] != db || mover.Labels["app"] != "" {
		t.Errorf("The claim has the labels %v, and the mover %v.", claim.Labels, mover.Labels)
	}
}
