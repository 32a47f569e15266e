package pending_test

import (
	"encoding/json"
	"flag"
	"os"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/template/pending"
	"stowage.dev/stowage/test/kube"
)

// TestMain makes the property tests repeatable. RAPID_SEED or -rapid.seed picks other cases.
func TestMain(m *testing.M) {
	if os.Getenv("RAPID_SEED") == "" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

type (
	template = corev1.PersistentVolumeClaim
	option   func(*template)
)

func volume(name, size string, options ...option) template {
	t := template{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}},
	}
	if size != "" {
		t.Spec.Resources.Requests = kube.Sized(size)
	}
	for _, apply := range options {
		apply(&t)
	}
	return t
}

func data(size string, options ...option) template { return volume("data", size, options...) }

func class(name string) option { return func(t *template) { t.Spec.StorageClassName = &name } }

func limit(size string) option {
	return func(t *template) {
		t.Spec.Resources.Limits = kube.Sized(size)
	}
}

func setOf(templates ...template) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Spec: appsv1.StatefulSetSpec{VolumeClaimTemplates: templates}}
}

func annotated(set *appsv1.StatefulSet, text string) *appsv1.StatefulSet {
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, v1alpha1.PendingEditAnnotation, text)
	return set
}

// overTheWire leaves of each spelling only what the API server would keep.
func overTheWire(t failer, set *appsv1.StatefulSet) *appsv1.StatefulSet {
	t.Helper()
	text, err := json.Marshal(set)
	if err != nil {
		t.Fatalf("encoding the set: %v", err)
	}
	var read appsv1.StatefulSet
	if err := json.Unmarshal(text, &read); err != nil {
		t.Fatalf("decoding the set: %v", err)
	}
	return &read
}

// withTemplates is the update that an apply sends: the manifest's templates, and annotations of others left alone.
func withTemplates(stored *appsv1.StatefulSet, templates ...template) *appsv1.StatefulSet {
	updated := stored.DeepCopy()
	updated.Spec.VolumeClaimTemplates = templates
	return updated.DeepCopy()
}

// apply takes an update through the webhook and then through Kubernetes' own check.
func apply(t failer, stored *appsv1.StatefulSet, templates ...template) (*appsv1.StatefulSet, []pending.Edit) {
	t.Helper()
	stored = overTheWire(t, stored)
	before, updated := stored.DeepCopy(), overTheWire(t, withTemplates(stored, templates...))
	edits, err := pending.Record(stored, updated)
	if err != nil {
		t.Fatalf("the update was refused: %v", err)
	}
	if !equality.Semantic.DeepEqual(before, stored) || sizes(before.Spec.VolumeClaimTemplates) != sizes(stored.Spec.VolumeClaimTemplates) {
		t.Fatalf("Record changed the stored set")
	}
	updated = overTheWire(t, updated)
	if !equality.Semantic.DeepEqual(updated.Spec.VolumeClaimTemplates, stored.Spec.VolumeClaimTemplates) {
		t.Fatalf("Kubernetes would refuse the templates %v in place of %v", updated.Spec.VolumeClaimTemplates, stored.Spec.VolumeClaimTemplates)
	}
	return updated, edits
}

func expectAsked(t failer, set *appsv1.StatefulSet, isPending bool, want ...template) {
	t.Helper()
	got, gotPending, err := pending.Templates(set)
	if err != nil || gotPending != isPending || !equality.Semantic.DeepEqual(got, want) {
		t.Fatalf("Templates = %s, pending %t, error %v; want %s, pending %t\n%v", sizes(got), gotPending, err, sizes(want), isPending, got)
	}
}

// sizes spells each template's size.
func sizes(templates []template) string {
	var spelled []string
	for _, t := range templates {
		spelled = append(spelled, t.Spec.Resources.Requests.Storage().String())
	}
	return strings.Join(spelled, " ")
}
