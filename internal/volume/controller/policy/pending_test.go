package policy

import (
	"context"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
)

// admission notes the patches that are no dry runs, and may change the spec in each.
type admission struct {
	client.Client
	changesSpec bool
	patches     []string
}

func (a *admission) Patch(_ context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) error {
	text, err := patch.Data(object)
	if len((&client.PatchOptions{}).ApplyOptions(options).DryRun) == 0 {
		a.patches = append(a.patches, string(text))
	}
	if a.changesSpec {
		object.SetGeneration(object.GetGeneration() + 1)
	}
	return err
}

func TestALapsedPendingEditStaysIfItsRemovalWouldChangeTheSpec(t *testing.T) {
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: "7", Annotations: map[string]string{v1alpha1.PendingEditAnnotation: "{}"},
	}}
	for changesSpec, want := range map[bool][]string{
		false: {`{"metadata":{"annotations":{"stowage.dev/wish":null},"resourceVersion":"7"}}`},
		true:  nil,
	} {
		server := &admission{changesSpec: changesSpec}
		if err := (&Reconciler{Client: server}).removePendingEdit(t.Context(), set); err != nil || !slices.Equal(server.patches, want) {
			t.Errorf("admission changes the spec: %t; patched %v with the error %v, want %v", changesSpec, server.patches, err, want)
		}
	}
}
