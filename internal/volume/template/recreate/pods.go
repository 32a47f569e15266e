package recreate

import (
	"context"
	"errors"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// A set lets go of a pod that its selector no longer matches, and makes another. So a label's value changes only while no set is there.

func changesSelector(set *appsv1.StatefulSet) bool {
	return !equality.Semantic.DeepEqual(pending.FieldsOf(set).Selector, set.Spec.Selector)
}

// withRelabelledPods pairs a set with the pods that have the labels of its selector, or of its next.
func withRelabelledPods(ctx context.Context, live client.Reader, old *appsv1.StatefulSet) (statefulset.Set, error) {
	set, selectors := statefulset.NewSet(old), []*metav1.LabelSelector{old.Spec.Selector}
	if changesSelector(old) {
		selectors = append(selectors, pending.FieldsOf(old).Selector)
	}
	for _, selector := range selectors {
		found, err := observe.WithPods(ctx, live, &appsv1.StatefulSet{ObjectMeta: old.ObjectMeta, Spec: appsv1.StatefulSetSpec{Selector: selector}})
		if err != nil {
			return set, err
		}
		maps.Copy(set.Pods, found[0].Pods)
	}
	return set, nil
}

// relabellings are due for the old set's orphans, for whichever set takes its place. Its owner may have been first to make that.
func (w state) relabellings() []template.Relabelling {
	heir := w.live
	if !changesSelector(w.journal.Set) || (heir != nil && heir.UID == w.journal.Set.UID) {
		return nil
	}
	if heir == nil {
		var err error
		if heir, err = successor(w.journal.Set); err != nil {
			return nil // The create reports it.
		}
	}
	return template.ForAdoption(heir, pick.Where(slices.Collect(maps.Values(w.pods)), func(pod *corev1.Pod) bool { return metav1.GetControllerOf(pod) == nil }))
}

// Relabel writes each pod only if it is the version that was judged.
func Relabel(ctx context.Context, writer client.Writer, due []template.Relabelling) error {
	var errs []error
	for _, edit := range due {
		errs = append(errs, client.IgnoreNotFound(patch(ctx, writer, edit.Pod.DeepCopy(), func(pod *corev1.Pod) { pod.Labels = edit.Labels })))
	}
	return errors.Join(errs...)
}

// tryAdoption returns a reason if a set with another selector would not get just the pods that the old one has.
func (js Journals) tryAdoption(ctx context.Context, dryRun client.Writer, set *appsv1.StatefulSet, spec appsv1.StatefulSetSpec) (string, error) {
	if !changesSelector(set) {
		return "", nil
	}
	var pods corev1.PodList
	if err := js.Cluster.Live.List(ctx, &pods, client.InNamespace(set.Namespace)); err != nil {
		return "", err
	}
	var own []*corev1.Pod
	for i := range pods.Items {
		switch pod := &pods.Items[i]; {
		case metav1.IsControlledBy(pod, set):
			own = append(own, pod)
		case statefulset.SetOf(pod.Name) == set.Name && metav1.GetControllerOf(pod) == nil && (pending.Fields{Selector: spec.Selector}).Selects(pod.Labels):
			return "under its new selector it would adopt pod " + pod.Name + ", which is not its own; relabel that pod", nil
		}
	}
	return "", Relabel(ctx, dryRun, template.ForAdoption(&appsv1.StatefulSet{Spec: spec}, own))
}
