package untrusted

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// documents has one for each place where a type holds a quantity, so that one which Kubernetes adds is tried too.
func documents(kind reflect.Type, quantity string) []string {
	var found []string
	wrap := func(format string, inner reflect.Type) {
		for _, document := range documents(inner, quantity) {
			found = append(found, fmt.Sprintf(format, document))
		}
	}
	switch {
	case kind == reflect.TypeFor[resource.Quantity]():
		return []string{`"` + quantity + `"`}
	case kind.Kind() == reflect.Pointer:
		wrap("%s", kind.Elem())
	case kind.Kind() == reflect.Slice:
		wrap("[%s]", kind.Elem())
	case kind.Kind() == reflect.Map:
		wrap(`{"a": %s}`, kind.Elem())
	case kind.Kind() == reflect.Struct:
		for field := range kind.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				wrap(`{"`+name+`": %s}`, field.Type)
			} else if field.Anonymous {
				wrap("%s", field.Type)
			}
		}
	}
	return found
}

func merge(template, patch string) error {
	var before, changes map[string]any
	if err := cmp.Or(json.Unmarshal([]byte(template), &before), json.Unmarshal([]byte(patch), &changes)); err != nil {
		panic(err)
	}
	_, err := MergePod(before, changes)
	return err
}

func TestEveryQuantityIsChecked(t *testing.T) {
	for kind, read := range map[reflect.Type]func(string) error{
		reflect.TypeFor[appsv1.StatefulSet]():           func(text string) error { return Check[Set]([]byte(text)) },
		reflect.TypeFor[corev1.PodTemplateSpec]():       func(text string) error { return merge("{}", text) },
		reflect.TypeFor[corev1.PersistentVolumeClaim](): func(text string) error { return Unmarshal[Claim]([]byte(text), &corev1.PersistentVolumeClaim{}) },
	} {
		for quantity, accepted := range map[string]bool{"1.5Gi": true, "2e9": true, "1e999": false, "1e-999": false, strings.Repeat("9", 64): false} {
			found := documents(kind, quantity)
			if len(found) == 0 {
				t.Fatalf("Found no quantity in %s.", kind)
			}
			for _, document := range found {
				if err := read(document); (err == nil) != accepted {
					t.Errorf("%s gives %v.", document, err)
				}
			}
		}
	}
}

func TestAnOutlineSeesWhatTheDecoderDoes(t *testing.T) {
	for _, text := range []string{
		`{"SPEC": {"reſources": {"Limits": {"a": "1e-999"}}}}`,
		`{"spec": {"resources": {"limits": {"a": "1e-999", "a": "1"}}}}`,
		`{"spec": {"resources": {"limits": {"a": 1e-999}}}, "spec": {}}`,
		`{"status": 1, "spec": {"resources": {"limits": {"a": "1e-999"}}}}`,
	} {
		if Check[Claim]([]byte(text)) == nil {
			t.Errorf("%s is accepted.", text)
		}
	}
}

func TestEntriesCountOverAllLists(t *testing.T) {
	pod := func(entries int) string {
		return `{"spec": {"containers": [{"name": "a", "args": ["a"` + strings.Repeat(`, "a"`, entries-2) + `]}]}}`
	}
	if err := merge(pod(MaxEntries), pod(MaxEntries)); err != nil {
		t.Errorf("The most that is allowed gives %v.", err)
	}
	if merge(pod(MaxEntries+1), "{}") == nil || merge("{}", pod(MaxEntries+1)) == nil {
		t.Error("One more is accepted.")
	}
}
