package pending_test

import (
	"maps"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/template/pending"
	"stowage.dev/stowage/test/must"
)

type setEdit = func(*appsv1.StatefulSet)

func selecting(pairs string) setEdit {
	return func(set *appsv1.StatefulSet) {
		set.Spec.Selector = &metav1.LabelSelector{MatchLabels: must.Get(labels.ConvertSelectorToLabelsMap(pairs))}
		set.Spec.Template.Labels = maps.Clone(set.Spec.Selector.MatchLabels)
	}
}

func serving(name string) setEdit {
	return func(set *appsv1.StatefulSet) { set.Spec.ServiceName = name }
}

func inParallel(set *appsv1.StatefulSet) { set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement }

// manifestWith is what the owner of db declares.
func manifestWith(edits ...setEdit) *appsv1.StatefulSet {
	set := setOf(data("1Gi"))
	set.Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
	for _, edit := range append([]setEdit{selecting("app=db,chart=1"), serving("db")}, edits...) {
		edit(set)
	}
	return set
}

// send takes a spec through the webhook, and then through Kubernetes' own check.
func send(t *testing.T, stored, manifest *appsv1.StatefulSet) (*appsv1.StatefulSet, error) {
	t.Helper()
	updated := stored.DeepCopy()
	updated.Spec = *manifest.Spec.DeepCopy()
	if _, err := pending.RecordBy("helm", stored, updated); err != nil {
		return nil, err
	}
	if updated = overTheWire(t, updated); pending.EditsImmutable(stored, updated) {
		t.Fatalf("Kubernetes would refuse %+v", updated.Spec)
	}
	return updated, nil
}

func TestTheRecreateEndsWithTheFieldsThatWereLastApplied(t *testing.T) {
	larger := func(set *appsv1.StatefulSet) { set.Spec.VolumeClaimTemplates[0] = data("2Gi") }
	noClaims := func(set *appsv1.StatefulSet) { set.Spec.VolumeClaimTemplates = nil }
	for name, applies := range map[string][][]setEdit{
		"a selector":                {nil, {selecting("app=other")}},
		"a Service":                 {nil, {serving("other")}},
		"no Service":                {nil, {serving("")}},
		"the order, and a size":     {nil, {inParallel, larger}},
		"twice":                     {nil, {inParallel}, {inParallel}},
		"one and then another":      {nil, {inParallel}, {serving("other")}},
		"a size and then a field":   {nil, {larger}, {larger, inParallel}},
		"reverted":                  {nil, {selecting("app=other"), serving("other")}, nil},
		"reverted but for the size": {nil, {inParallel, larger}, {larger}},
		"with no claims":            {{noClaims}, {noClaims, inParallel}},
		"with no claims, reverted":  {{noClaims}, {noClaims, inParallel}, {noClaims}},
	} {
		t.Run(name, func(t *testing.T) {
			set := manifestWith(applies[0]...)
			for _, edits := range applies[1:] {
				set = must.Get(send(t, set, manifestWith(edits...)))
			}
			must.Succeed(t, pending.CarryOut(set))
			if want := manifestWith(applies[len(applies)-1]...); !equality.Semantic.DeepEqual(set.Spec, want.Spec) {
				t.Errorf("Got %+v, want %+v", set.Spec, want.Spec)
			}
		})
	}
}

// A three-way merge sends a deletion once. The next one finds the label put back, and leaves it.
func TestARepeatedPatchStillRemovesALabelFromTheSelector(t *testing.T) {
	set := must.Get(send(t, manifestWith(), manifestWith(selecting("app=db,tier=data"))))
	set = must.Get(send(t, set, manifestWith(selecting("app=db,chart=1,tier=data"))))
	must.Succeed(t, pending.CarryOut(set))
	if want := manifestWith(selecting("app=db,tier=data")); !equality.Semantic.DeepEqual(set.Spec, want.Spec) {
		t.Errorf("Got %+v, want %+v", set.Spec, want.Spec)
	}
}

func TestFieldsThatKubernetesWouldNeverStoreAreRefusedAtOnce(t *testing.T) {
	for says, edit := range map[string]setEdit{
		"does not match":           func(set *appsv1.StatefulSet) { set.Spec.Selector.MatchLabels["app"] = "other" },
		"is empty":                 func(set *appsv1.StatefulSet) { set.Spec.Selector = nil },
		"cannot be read":           func(set *appsv1.StatefulSet) { set.Spec.Selector.MatchLabels["a b"] = "c" },
		"cannot name a Service":    serving("Other"),
		"OrderedReady or Parallel": func(set *appsv1.StatefulSet) { set.Spec.PodManagementPolicy = "parallel" },
	} {
		if _, err := send(t, manifestWith(), manifestWith(edit)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("Got %v, want %q.", err, says)
		}
	}
}

func TestAStoredEditOfFieldsIsStillRead(t *testing.T) {
	const sample = `{"version":3,"reshape":{"spellings":{"data":"1Gi"},"names":["data"],` +
		`"fields":{"selector":{"matchLabels":{"app":"db"}},"serviceName":"other","podManagementPolicy":"Parallel"},` +
		`"podPatch":{"metadata":{"labels":{"chart":null}}}}}`
	set := annotated(manifestWith(), sample)
	must.Succeed(t, pending.CarryOut(set))
	if want := manifestWith(selecting("app=db"), serving("other"), inParallel); !equality.Semantic.DeepEqual(set.Spec, want.Spec) || set.Annotations[v1alpha1.FormerServiceAnnotation] != "db" {
		t.Errorf("Got %+v", set)
	}
}
