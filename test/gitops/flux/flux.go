// Package flux applies objects in a loop with Flux's own library, in the way that its kustomize-controller calls that.
package flux

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

const (
	// interval is far below any real one, so that applies fall into each step of a recreate.
	interval = 100 * time.Millisecond
	// quietRounds in a row with nothing to apply count as settled.
	quietRounds = 10
	// guardSays is the one refusal to expect, while the old set of a recreate terminates.
	guardSays = "Try again in a few seconds"
)

// Kustomization applies its last commit until the test ends.
type Kustomization struct {
	t         testing.TB
	namespace string
	manager   *ssa.ResourceManager
	options   ssa.ApplyOptions

	mutex   sync.Mutex
	objects []*unstructured.Unstructured
	// quiet counts the last rounds that found no drift, and applies those of this commit that did.
	quiet, applies int
	// fault is the first delete, or error other than the guard's.
	fault error
	// versions are those of the set that this round has read, and got from its dry run.
	versions sets.Set[string]
}

// witness notes the deletes with which force answers a refusal, and the versions of a set between which Flux looks for drift.
type witness struct {
	client.Client
	k *Kustomization
}

func (w witness) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	defer w.k.compares(object)
	return w.Client.Get(ctx, key, object, options...)
}

func (w witness) Patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) error {
	if slices.Contains(options, client.PatchOption(client.DryRunAll)) {
		defer w.k.compares(object)
	}
	return w.Client.Patch(ctx, object, patch, options...)
}

func (k *Kustomization) compares(object client.Object) {
	if object.GetObjectKind().GroupVersionKind().Kind == "StatefulSet" && object.GetResourceVersion() != "" {
		k.versions.Insert(object.GetResourceVersion())
	}
}

func (w witness) Delete(ctx context.Context, object client.Object, options ...client.DeleteOption) error {
	w.k.fail(fmt.Errorf("force deleted %s", object.GetName()))
	return w.Client.Delete(ctx, object, options...)
}

// Start begins with an empty commit.
func Start(t testing.TB, cluster client.Client, namespace string, force bool) *Kustomization {
	k := &Kustomization{t: t, namespace: namespace, options: ssa.DefaultApplyOptions()}
	k.manager = ssa.NewResourceManager(witness{cluster, k}, nil, ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"})
	k.options.Force = force
	k.options.Cleanup = ssa.ApplyCleanupOptions{
		Annotations: []string{corev1.LastAppliedConfigAnnotation},
		FieldManagers: []ssa.FieldManager{
			{Name: "kubectl", OperationType: metav1.ManagedFieldsOperationApply},
			{Name: "kubectl", OperationType: metav1.ManagedFieldsOperationUpdate},
			{Name: "before-first-apply", OperationType: metav1.ManagedFieldsOperationUpdate},
			{Name: "kustomize-controller", OperationType: metav1.ManagedFieldsOperationUpdate},
		},
	}
	var running sync.WaitGroup
	running.Go(func() { wait.UntilWithContext(t.Context(), k.reconcile, interval) })
	t.Cleanup(running.Wait)
	return k
}

// Commit replaces what is applied. Nothing is pruned.
func (k *Kustomization) Commit(objects ...client.Object) {
	k.t.Helper()
	var manifests []*unstructured.Unstructured
	for _, object := range objects {
		kind, kindErr := apiutil.GVKForObject(object, k.manager.Client().Scheme())
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		if err := errors.Join(kindErr, err); err != nil {
			k.t.Fatal(err)
		}
		delete(fields, "status")
		manifest := &unstructured.Unstructured{Object: fields}
		manifest.SetGroupVersionKind(kind)
		manifest.SetNamespace(k.namespace)
		manifests = append(manifests, manifest)
	}
	k.manager.SetOwnerLabels(manifests, "apps", "flux-system")
	if err := normalize.UnstructuredList(manifests); err != nil {
		k.t.Fatal(err)
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.objects, k.quiet, k.applies = manifests, 0, 0
}

// reconcile holds the lock throughout, so that no round counts for a later commit.
func (k *Kustomization) reconcile(ctx context.Context) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.versions = sets.New[string]()
	changes, err := k.manager.ApplyAllStaged(ctx, k.objects, k.options)
	if k.quiet++; err != nil {
		k.quiet = 0
		if ctx.Err() == nil && !strings.Contains(err.Error(), guardSays) {
			k.fail(err)
		}
		return
	}
	for _, change := range changes.Entries {
		// Flux takes any annotation that is written between its read and its dry run for drift, and applies once more.
		if change.Action != ssa.UnchangedAction && change.ObjMetadata.GroupKind.Kind == "StatefulSet" && k.versions.Len() <= 1 {
			k.applies++
		}
		if change.Action != ssa.UnchangedAction {
			k.quiet = 0
		}
	}
}

func (k *Kustomization) fail(err error) {
	if k.fault == nil {
		k.fault = err
		k.t.Errorf("Flux: %v", err)
	}
}

// CheckSettled requires that nothing has drifted for a while, and that this commit took no more applies of a set than given.
func (k *Kustomization) CheckSettled(mostApplies int) error {
	k.t.Helper()
	k.mutex.Lock()
	defer k.mutex.Unlock()
	switch {
	case k.fault != nil:
		k.t.FailNow()
	case k.applies > mostApplies:
		k.t.Fatalf("Flux has applied the set %d times for one commit, want at most %d.", k.applies, mostApplies)
	case k.quiet < quietRounds:
		return fmt.Errorf("the last drift was %d rounds ago", k.quiet)
	}
	return nil
}
