package inherit_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/inherit"
	"stowage.dev/stowage/test/must"
)

// world is namespace shop, which has the label tier=gold, and its set db with the label app=db.
type world struct {
	set      appsv1.StatefulSet
	cluster  []v1alpha1.ClusterVolumePolicy
	policies []v1alpha1.VolumePolicy
}

type (
	edit        = func(*world)
	clusterEdit = func(*v1alpha1.ClusterVolumePolicySpec)
)

func newWorld(edits ...edit) *world {
	w := &world{set: appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", Labels: map[string]string{"app": "db"}}}}
	w.set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "wal"}}, {ObjectMeta: metav1.ObjectMeta{Name: "data"}}}
	for _, edit := range edits {
		edit(w)
	}
	return w
}

func (w *world) inherited() *v1alpha1.VolumePolicy {
	n, workload := inherit.NewNamespace(w.cluster, w.policies), inherit.OfSet(&w.set)
	n.Labels = map[string]string{"tier": "gold"}
	workload.Claims = []*corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data-db-0", Labels: map[string]string{"disk": "big"}}}}
	return n.Policy(workload)
}

// stored has the operator store what is inherited now, and the namespace edit that.
func stored(edits ...func(*v1alpha1.VolumePolicy)) edit {
	return func(w *world) {
		w.policies = []v1alpha1.VolumePolicy{*w.inherited()}
		for _, edit := range edits {
			edit(&w.policies[0])
		}
	}
}

func writtenBy(manager, field string) func(*v1alpha1.VolumePolicy) {
	return func(policy *v1alpha1.VolumePolicy) {
		var write metav1.ManagedFieldsEntry
		must.Do(json.Unmarshal(fmt.Appendf(nil, `{"manager": %q, "fieldsV1": {"f:spec": {"f:%s": {}}}}`, manager, field), &write))
		policy.ManagedFields = append(policy.ManagedFields, write)
	}
}

func cluster(name string, allow v1alpha1.Allow, edits ...clusterEdit) edit {
	return func(w *world) {
		policy := inherit.Defaults(name)
		policy.Spec.Allow = allow
		for _, edit := range edits {
			edit(&policy.Spec)
		}
		w.cluster = append(slices.DeleteFunc(w.cluster, func(was v1alpha1.ClusterVolumePolicy) bool { return was.Name == name }), *policy)
	}
}

func selector(key, value string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
}

func inTier(tier string) clusterEdit {
	return func(spec *v1alpha1.ClusterVolumePolicySpec) { spec.NamespaceSelector = *selector("tier", tier) }
}

func ofApp(app string) clusterEdit {
	return func(spec *v1alpha1.ClusterVolumePolicySpec) { spec.Selector = *selector("app", app) }
}

func paused(spec *v1alpha1.ClusterVolumePolicySpec) { spec.Paused = true }

func annotated(level string) edit {
	return func(w *world) { w.set.Annotations = map[string]string{v1alpha1.AllowAnnotation: level} }
}

func own(name string, target v1alpha1.Target) edit {
	return func(w *world) {
		w.policies = append(w.policies, v1alpha1.VolumePolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.VolumePolicySpec{Target: target}})
	}
}

func TestWhichPolicyApplies(t *testing.T) {
	const annotation = "the workload's annotation stowage.dev/allow"
	all, system := cluster("all", "Move"), func(w *world) { w.set.Namespace = "kube-system" }
	for name, c := range map[string]struct {
		given []edit
		want  string
	}{
		"none":                          {nil, ""},
		"an empty one":                  {[]edit{all}, "Move from ClusterVolumePolicy all"},
		"not in the system's":           {[]edit{all, system}, ""},
		"there if it is selected":       {[]edit{cluster("gold", "Move", inTier("gold")), system}, "Move from ClusterVolumePolicy gold"},
		"of other namespaces":           {[]edit{cluster("iron", "Move", inTier("iron"))}, ""},
		"of other workloads":            {[]edit{cluster("web", "Move", ofApp("web"))}, ""},
		"the narrower of two":           {[]edit{cluster("a", "Online"), cluster("gold", "Shrink", inTier("gold"))}, "Shrink from ClusterVolumePolicy gold"},
		"by workload before namespace":  {[]edit{cluster("a", "Online", inTier("gold")), cluster("db", "Move", ofApp("db"))}, "Move from ClusterVolumePolicy db"},
		"the lesser of two alike":       {[]edit{all, cluster("z", "Restart")}, "Restart from ClusterVolumePolicy z"},
		"the annotation":                {[]edit{annotated("Restart")}, "Restart from " + annotation},
		"also in the system's":          {[]edit{annotated("Online"), system}, "Online from " + annotation},
		"the annotation over it":        {[]edit{all, annotated("Online")}, "Online from ClusterVolumePolicy all and " + annotation},
		"a mistyped annotation":         {[]edit{annotated("online")}, ""},
		"which lowers the cluster's":    {[]edit{all, annotated("none")}, "Online from ClusterVolumePolicy all and " + annotation},
		"its own by name":               {[]edit{all, annotated("Move"), own("db", v1alpha1.Target{StatefulSet: "db"})}, ""},
		"its own by label":              {[]edit{all, own("db", v1alpha1.Target{Selector: selector("app", "db")})}, ""},
		"its own by a claim":            {[]edit{all, own("db", v1alpha1.Target{ClaimSelector: selector("disk", "big")})}, ""},
		"a neighbour's own":             {[]edit{all, own("db", v1alpha1.Target{StatefulSet: "web"})}, "Move from ClusterVolumePolicy all"},
		"its name is taken":             {[]edit{all, own("db.statefulset", v1alpha1.Target{StatefulSet: "web"})}, ""},
		"it has no volume":              {[]edit{all, func(w *world) { w.set.Spec.VolumeClaimTemplates = nil }}, ""},
		"it is one of Stowage's":        {[]edit{all, func(w *world) { w.set.OwnerReferences = []metav1.OwnerReference{{APIVersion: "stowage.dev/v1alpha1"}} }}, ""},
		"the stored one was edited":     {[]edit{all, stored(writtenBy("kubectl-edit", "allow"))}, ""},
		"or only paused":                {[]edit{all, stored(writtenBy("kubectl-stowage", "paused"), writtenBy("stowage", "allow"))}, "Move from ClusterVolumePolicy all"},
		"a typo in its source selector": {[]edit{all, cluster("db", "Online", ofApp("db")), stored(), cluster("db", "Online", ofApp("d b"))}, "Online from ClusterVolumePolicy db"},
	} {
		got := ""
		if policy := newWorld(c.given...).inherited(); policy != nil {
			got = fmt.Sprint(policy.Spec.Allow, " from ", inherit.Origin(policy))
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestEverySettingIsPassedOn(t *testing.T) {
	var settings, got map[string]json.RawMessage
	const text = `{"allow":"Shrink","autoGrow":{"limit":"1Ti"},"autoShrink":{"below":"10%"},"onDrain":"Move","window":{"schedule":"@daily","duration":"1h0m0s"},` +
		`"maxUnavailable":2,"maxDowntime":"1h0m0s","keepReplaced":"1h","mover":{"copy":"Cold"},"templateSync":"Keep","paused":true}`
	w := newWorld(cluster("all", "", func(spec *v1alpha1.ClusterVolumePolicySpec) { must.Do(json.Unmarshal([]byte(text), spec)) }))
	spec := w.inherited().Spec
	must.Succeed(t, json.Unmarshal([]byte(text), &settings), json.Unmarshal(must.Get(json.Marshal(spec.Volumes[1])), &got), json.Unmarshal(must.Get(json.Marshal(spec)), &got))
	if selectors := 2; len(settings)+selectors != reflect.TypeFor[v1alpha1.ClusterVolumePolicySpec]().NumField() {
		t.Error("A setting is missing from this test.")
	}
	for name, want := range settings {
		if string(got[name]) != string(want) {
			t.Errorf("%s is %s, want %s", name, got[name], want)
		}
	}

	annotated("Restart")(w)
	if spec = w.inherited().Spec; spec.OnDrain != "" || len(spec.Volumes) != 2 || spec.Volumes[0].AutoShrink != nil || spec.Volumes[0].AutoGrow == nil || spec.Window == nil {
		t.Errorf("Under a lower allow it should lose just what needs more: %+v", spec)
	}
}

func TestEachSideLiftsOnlyItsOwnPause(t *testing.T) {
	running, halted := cluster("all", "Move"), cluster("all", "Move", paused)
	here := func(is bool) edit { return stored(func(policy *v1alpha1.VolumePolicy) { policy.Spec.Paused = is }) }
	for name, c := range map[string]struct {
		history []edit
		paused  bool
	}{
		"the namespace's":                   {[]edit{running, here(true)}, true},
		"the cluster's, lifted":             {[]edit{halted, stored(), running}, false},
		"the cluster's, lifted by a tenant": {[]edit{halted, here(false)}, true},
		"both, and the cluster's is lifted": {[]edit{running, here(true), halted, stored(), running}, true},
	} {
		if got := newWorld(c.history...).inherited().Spec.Paused; got != c.paused {
			t.Errorf("%s: paused is %t", name, got)
		}
	}
}

func TestATenantsStallIsCountedAndDoesNotStallTheClusterPolicy(t *testing.T) {
	w := newWorld(cluster("all", "Move"), stored(func(policy *v1alpha1.VolumePolicy) {
		report.Stall(v1alpha1.ReasonQuotaExceeded, "Raise it.").SetConditions(&policy.Status.Conditions, 1, time.Now())
	}), own("other", v1alpha1.Target{StatefulSet: "web"}))
	if status := inherit.Status(&w.cluster[0], w.policies, time.Now()); status.Workloads != 1 || status.Stalled != 1 || report.Of(status.Conditions).Reason != v1alpha1.ReasonSatisfied {
		t.Errorf("Got %+v", status)
	}
	for field, mistake := range map[string]clusterEdit{
		"spec.selector": ofApp("d b"), "spec.namespaceSelector": inTier("?"),
		"spec.window.timeZone": func(spec *v1alpha1.ClusterVolumePolicySpec) {
			spec.Window = &v1alpha1.Window{Schedule: "@daily", TimeZone: "Berlin"}
		},
	} {
		if said := report.Of(inherit.Status(&newWorld(cluster("all", "Move", mistake)).cluster[0], nil, time.Now()).Conditions); !said.Stalled || !strings.Contains(said.Message, field) {
			t.Errorf("A mistake in %s gives %+v", field, said)
		}
	}
}

func TestKeptVolumesKeepTheirTimeWithoutTheClusterPolicy(t *testing.T) {
	w := newWorld(cluster("all", "Move", func(spec *v1alpha1.ClusterVolumePolicySpec) { spec.KeepReplaced = v1alpha1.KeepForever }), annotated("Move"), stored())
	if w.cluster = nil; w.inherited().Spec.KeepReplaced != v1alpha1.KeepForever {
		t.Errorf("they are kept for %s", w.inherited().Spec.KeepReplaced)
	}
}
