package integration

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// rightsOf lists a role's rights, as "verb resource.group".
func rightsOf(t *testing.T, rendered release, role string) sets.Set[string] {
	t.Helper()
	rights := sets.New[string]()
	for _, rule := range objectOf[rbacv1.ClusterRole](t, rendered, role).Rules {
		for _, resource := range rule.Resources {
			for _, verb := range rule.Verbs {
				rights.Insert(verb + " " + schema.GroupResource{Group: rule.APIGroups[0], Resource: resource}.String())
			}
		}
	}
	return rights
}

func TestAControllerThatIsOffTakesItsRightsAlong(t *testing.T) {
	t.Parallel()
	for values, c := range map[string]struct{ off, gone, kept string }{
		// As after an upgrade with --reuse-values, from a chart that had none of these.
		"{controllers: null, watchNamespaces: null, aggregateRoles: null, crds: null}": {"", "", "valkey etcd vault"},

		"controllers: {valkey: false}":                            {"valkey", "valkey", "etcd vault cronjobs configmaps"},
		"controllers: {vault: false}":                             {"vault", "vault", "valkey etcd"},
		"controllers: {etcd: false, vault: false}":                {"etcd vault", "etcd vault jobs", "valkey secrets"},
		"controllers: {valkey: false, etcd: false, vault: false}": {"valkey etcd vault", "valkey etcd vault secrets configmaps jobs budgets networkpolicies", "volumechanges"},
	} {
		rendered := render(t, values)
		var off []string
		for _, arg := range operatorPod(t, rendered).Containers[0].Args {
			if name, ok := strings.CutPrefix(arg, "--disable-controllers="); ok {
				off = append(off, name)
			}
		}
		if !slices.Equal(off, strings.Fields(c.off)) || rendered["CustomResourceDefinition/vaultservices.stowage.dev"] == nil {
			t.Errorf("%s: the manager runs without %q, or the CRDs are gone", values, off)
		}
		var rights string
		for _, role := range []string{"stowage", "stowage-view", "stowage-edit"} {
			rights += strings.Join(sets.List(rightsOf(t, rendered, "ClusterRole/"+role)), ", ")
		}
		for _, ofMoves := range []string{"list poddisruptionbudgets", "create secrets", "create networkpolicies", "get networkpolicies", "patch networkpolicies", "delete networkpolicies"} {
			rights = strings.ReplaceAll(rights, ofMoves, "")
		}
		if slices.ContainsFunc(strings.Fields(c.gone), func(word string) bool { return strings.Contains(rights, word) }) || !containsAll(rights, strings.Fields(c.kept)...) {
			t.Errorf("%s: want rights on %q and none on %q, got %s", values, c.kept, c.gone, rights)
		}
	}
}

func TestAConfinedOperatorHasClusterWideRightsOnlyOnWhatHasNoNamespace(t *testing.T) {
	t.Parallel()
	everywhere, confined := render(t, ""), render(t, "watchNamespaces: [a, '1', default]")
	cluster, local := rightsOf(t, confined, "ClusterRole/stowage"), rightsOf(t, confined, "1/Role/stowage-operator")
	if all := rightsOf(t, everywhere, "ClusterRole/stowage"); !all.Equal(cluster.Union(local)) {
		t.Errorf("These rights differ: %v", sets.List(all.SymmetricDifference(cluster.Union(local))))
	}
	if !rightsOf(t, confined, "Role/stowage").Equal(rightsOf(t, everywhere, "Role/stowage")) || !rightsOf(t, confined, "Role/stowage-operator").Equal(local) {
		t.Error("In its own namespace, it needs both roles.")
	}
	for right := range cluster.Union(local) {
		resource := schema.ParseGroupResource(strings.Fields(right)[1])
		resource.Resource, _, _ = strings.Cut(resource.Resource, "/")
		if resource.Resource == "namespaces" || (resource.Resource == "volumeattributesclasses" && !kubernetesSince(t, attributesClasses)) {
			continue
		}
		kind, err := admin.RESTMapper().KindFor(resource.WithVersion("v1"))
		if resource.Group == v1alpha1.GroupVersion.Group {
			kind, err = admin.RESTMapper().KindFor(v1alpha1.GroupVersion.WithResource(resource.Resource))
		}
		mapping, mappingErr := admin.RESTMapper().RESTMapping(kind.GroupKind())
		if err := errors.Join(err, mappingErr); err != nil {
			t.Fatal(err)
		}
		if (mapping.Scope.Name() == meta.RESTScopeNameRoot) != cluster.Has(right) {
			t.Errorf("The right to %s is in the wrong role.", right)
		}
	}
	if !local.Has("get namespaces") {
		t.Error("It may read other namespaces than its own.")
	}

	hook := objectOf[batchv1.Job](t, confined, "Job/stowage-drain").Spec.Template
	if args := hook.Spec.Containers[0].Args; !slices.Contains(args, "--watch-namespaces=a,1,default") {
		t.Errorf("The uninstall runs with %q.", args)
	}
	if labels.SelectorFromSet(objectOf[corev1.Service](t, confined, "Service/stowage").Spec.Selector).Matches(labels.Set(hook.Labels)) {
		t.Error("The uninstall's pod is behind the webhooks' Service.")
	}
}

// No controller manager is here to gather view and edit, so this asks their selectors.
func TestUsersRolesBecomePartOfViewAndEdit(t *testing.T) {
	t.Parallel()
	on, off := render(t, ""), render(t, "aggregateRoles: false")
	for _, name := range []string{"view", "edit"} {
		var builtIn rbacv1.ClusterRole
		err := admin.Get(t.Context(), client.ObjectKey{Name: name}, &builtIn)
		if err != nil {
			t.Fatal(err)
		}
		gathered := func(rendered release) []string {
			return slices.DeleteFunc(slices.Sorted(maps.Keys(rendered)), func(object string) bool {
				has := labels.Set(objectOf[metav1.PartialObjectMetadata](t, rendered, object).Labels)
				return !labels.SelectorFromSet(builtIn.AggregationRule.ClusterRoleSelectors[0].MatchLabels).Matches(has)
			})
		}
		if got := gathered(on); !slices.Equal(got, []string{"ClusterRole/stowage-" + name}) || len(gathered(off)) > 0 {
			t.Errorf("%s gathers %q, and with aggregateRoles off %q.", name, got, gathered(off))
		}
	}

	read, write := sets.New[string](), sets.New("delete volumechanges.stowage.dev")
	for object := range on {
		resource, isKind := strings.CutPrefix(object, "CustomResourceDefinition/")
		if !isKind {
			continue
		}
		read.Insert("get "+resource, "list "+resource, "watch "+resource)
		if resource != "volumechanges.stowage.dev" && resource != "valkeynodes.stowage.dev" && resource != "clustervolumepolicies.stowage.dev" {
			write.Insert("create "+resource, "update "+resource, "patch "+resource, "delete "+resource, "deletecollection "+resource)
		}
	}
	for role, want := range map[string]sets.Set[string]{"stowage-view": read, "stowage-edit": read.Union(write)} {
		if got := rightsOf(t, on, "ClusterRole/"+role); !got.Equal(want) {
			t.Errorf("%s is wrong about %q.", role, sets.List(got.SymmetricDifference(want)))
		}
	}
}

// The recorder counts a repeat by patching the first event.
func TestARepeatedEventIsCounted(t *testing.T) {
	s := newScene(t)
	s.create(service())
	s.start(statefulSet(), recreating())
	s.editAndGrow(statefulSet())
	s.awaitDelete()
	must.Await(s, "the journal to note the delete", func() (bool, any) {
		journal := string(s.journals()[0].Data["journal.json"])
		return strings.Contains(journal, `"step":"Deleted"`), journal
	})

	// With its journal frozen, the manager abandons the recreate again and again.
	name := metav1.ObjectMeta{Name: s.namespace}
	s.create(&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{
			ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"stowage.dev/namespace": s.namespace}},
			ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Update},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"secrets"}},
			}}},
		},
		Validations: []admissionv1.Validation{{Expression: "false"}},
	}})
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: name.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	s.create(binding)
	must.Await(s, "the rule to take effect", func() (bool, any) {
		err := admin.Update(t.Context(), &s.journals()[0], client.DryRunAll)
		return apierrors.IsInvalid(err), err
	})
	must.Succeed(s, admin.Delete(t.Context(), get[corev1.Service](s, db)))
	s.orphanPods()

	must.Await(s, "an event with a count", func() (bool, any) {
		events := list(s, &eventsv1.EventList{}).Items
		return slices.ContainsFunc(events, func(e eventsv1.Event) bool { return e.Reason == v1alpha1.ReasonRecreateFailed && e.Series != nil }), events
	})
	must.Succeed(s, admin.Delete(t.Context(), binding))
}
