package compatibility

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

const addSamples = "Add samples with hack/samples; see docs/internals/release.md."

func decode(text []byte) (runtime.Object, error) {
	object, _, err := serializer.NewCodecFactory(server.Scheme, serializer.EnableStrict).UniversalDeserializer().Decode(text, nil, nil)
	return object, err
}

// lost returns the paths of the values in one JSON text that another lacks or has changed. Additions are no loss.
func lost(t *testing.T, before, after []byte) []string {
	var was, is any
	must.Succeed(t, json.Unmarshal(before, &was))
	must.Succeed(t, json.Unmarshal(after, &is))
	return lostUnder("", was, is)
}

func lostUnder(path string, was, is any) (paths []string) {
	switch was := was.(type) {
	case map[string]any:
		is, _ := is.(map[string]any)
		for key, value := range was {
			paths = append(paths, lostUnder(path+"."+key, value, is[key])...)
		}
	case []any:
		is, _ := is.([]any)
		if len(is) != len(was) {
			return []string{path}
		}
		for i := range was {
			paths = append(paths, lostUnder(fmt.Sprintf("%s[%d]", path, i), was[i], is[i])...)
		}
	case string:
		if is, ok := is.(string); !ok || (was != is && !sameDuration(was, is)) {
			return []string{path}
		}
	default:
		if !reflect.DeepEqual(was, is) {
			return []string{path}
		}
	}
	slices.Sort(paths)
	return paths
}

// sameDuration allows for metav1.Duration, which writes 15m back as 15m0s.
func sameDuration(was, is string) bool {
	duration, err := time.ParseDuration(was)
	return err == nil && duration.String() == is
}

func TestEveryKindStepAndOperationHasASample(t *testing.T) {
	have := sets.New[string]()
	for _, s := range stored(t, "objects.jsonl") {
		object, err := decode(s.text)
		must.Succeed(t, err)
		have.Insert("the kind " + object.GetObjectKind().GroupVersionKind().Kind)
		if change, ok := object.(*v1alpha1.VolumeChange); ok {
			have.Insert(fmt.Sprintf("the step %q", change.Status.Step), fmt.Sprintf("the operation %q", change.Spec.Operation))
		}
	}
	want, crds := sets.New[string](), presentCRDs(t)
	for _, s := range stored(t, "crds.jsonl") { // A kind that no release has had cannot have been stored.
		var released crd
		must.Succeed(t, json.Unmarshal(s.text, &released))
		want.Insert("the kind " + released.Spec.Names.Kind)
	}
	change := schemaOf(crds["VolumeChange"])
	for field, part := range map[string]string{"step": "status", "operation": "spec"} {
		values := change.Properties[part].Properties[field].Enum
		if len(values) == 0 {
			t.Fatalf("The CRD lists no values of %s.%s.", part, field)
		}
		for _, value := range values {
			want.Insert(fmt.Sprintf("the %s %s", field, value.Raw))
		}
	}
	if missing := want.Difference(have); missing.Len() > 0 {
		t.Errorf("There is no sample of %s. %s", strings.Join(sets.List(missing), ", "), addSamples)
	}
}

// The operator writes whole objects back, so what its types drop is lost.
func TestTheTypesReadEverySampleWhole(t *testing.T) {
	for _, s := range stored(t, "objects.jsonl", "examples.jsonl") {
		t.Run(s.name, func(t *testing.T) {
			object, err := decode(s.text)
			must.Succeed(t, err)
			written, err := json.Marshal(object)
			must.Succeed(t, err)
			if paths := lost(t, s.text, written); len(paths) > 0 {
				t.Errorf("Writing it back loses %s.", paths)
			}
		})
	}
}

func TestTheAPIServerStoresEverySampleWhole(t *testing.T) {
	for _, s := range stored(t, "objects.jsonl", "examples.jsonl") {
		t.Run(s.name, func(t *testing.T) {
			paths, err := lostByServer(t, s.text, metav1.FieldValidationStrict)
			if err != nil || len(paths) > 0 {
				t.Errorf("It loses %s, with the error %v.", paths, err)
			}
		})
	}
}

func TestAFieldThatIsNoLongerKnownIsNoticed(t *testing.T) {
	text := []byte(`{"apiVersion": "stowage.dev/v1alpha1", "kind": "VolumePolicy", "metadata": {"name": "db"},
		"spec": {"target": {"statefulSet": "db"}},
		"status": {"claims": [{"name": "data-db-0", "declared": "1Gi", "state": "Satisfied", "gone": 1}]}}`)
	const path = "status.claims[0].gone"
	if _, err := decode(text); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("The types say %v.", err)
	}
	if _, err := lostByServer(t, text, metav1.FieldValidationStrict); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("The API server says %v.", err)
	}
	if paths, err := lostByServer(t, text, metav1.FieldValidationIgnore); !slices.Equal(paths, []string{"." + path}) {
		t.Errorf("Pruning loses %s, with the error %v.", paths, err)
	}
}

// lostByServer creates an object and then writes its status. It is unstructured, to keep the Go types out of it.
func lostByServer(t *testing.T, text []byte, validation client.FieldValidation) ([]string, error) {
	var sent unstructured.Unstructured
	must.Succeed(t, sent.UnmarshalJSON(text))
	for _, servers := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"} {
		unstructured.RemoveNestedField(sent.Object, "metadata", servers)
	}
	namespace, err := server.Namespace(t.Context())
	must.Succeed(t, err)
	sent.SetNamespace(namespace)

	object := sent.DeepCopy()
	if err := server.Admin.Create(t.Context(), object, validation); err != nil {
		return nil, err
	}
	if status, has := sent.DeepCopy().Object["status"]; has {
		object.Object["status"] = status
		if err := server.Admin.Status().Update(t.Context(), object, validation); err != nil {
			return nil, err
		}
	}
	return lostUnder("", sent.Object, object.Object), nil
}
