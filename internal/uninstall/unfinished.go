package uninstall

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/template"
	"stowage.dev/stowage/internal/volume/template/recreate"
)

// maxNamed keeps the message readable.
const maxNamed = 10

// unfinished names what would be stranded if Stowage went now. Pods come last, as a change ends before it lets go.
func (d Drainer) unfinished(ctx context.Context) error {
	for _, find := range []func(context.Context) ([]string, error){d.recreates, d.inWatched(d.changes), d.inWatched(d.holds)} {
		found, err := find(ctx)
		if err := cmp.Or(err, waitingFor(found)); err != nil {
			return err
		}
	}
	return nil
}

func waitingFor(found []string) error {
	switch {
	case len(found) > maxNamed:
		return fmt.Errorf("waiting for %s, and %d more", strings.Join(found[:maxNamed], ", "), len(found)-maxNamed)
	case len(found) > 0:
		return fmt.Errorf("waiting for %s", strings.Join(found, ", "))
	}
	return nil
}

func (d Drainer) inWatched(find func(context.Context, string) ([]string, error)) func(context.Context) ([]string, error) {
	return func(ctx context.Context) ([]string, error) {
		if len(d.Watched) == 0 {
			return find(ctx, metav1.NamespaceAll)
		}
		var all []string
		for _, namespace := range d.Watched {
			found, err := find(ctx, namespace)
			// A namespace that has been deleted has taken the operator's rights along.
			if err != nil && !apierrors.IsForbidden(err) {
				return nil, err
			}
			all = append(all, found...)
		}
		return all, nil
	}
}

func (d Drainer) recreates(ctx context.Context) (found []string, _ error) {
	var secrets corev1.SecretList
	err := d.Client.List(ctx, &secrets, client.InNamespace(d.Namespace), client.HasLabels{v1alpha1.RoleLabel})
	for i := range secrets.Items {
		journal, err := recreate.Read(&secrets.Items[i])
		if err != nil {
			return nil, err
		}
		if journal == nil || journal.AtRest() || (len(d.Watched) > 0 && !slices.Contains(d.Watched, journal.Set.Namespace)) {
			continue
		}
		// A namespace that has been deleted has taken the rights along that the manager would need to finish.
		set := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "StatefulSet"}}
		if err := d.Client.Get(ctx, client.ObjectKey{Namespace: journal.Set.Namespace, Name: journal.Set.Name}, set); !apierrors.IsForbidden(err) {
			found = append(found, fmt.Sprintf("the recreate of StatefulSet %s/%s", journal.Set.Namespace, journal.Set.Name))
		}
	}
	return found, err
}

// staleSets are those that their owners could not edit without Stowage.
func (d Drainer) staleSets(ctx context.Context, namespace string) (found []string, _ error) {
	var sets appsv1.StatefulSetList
	err := d.Client.List(ctx, &sets, client.InNamespace(namespace))
	for i := range sets.Items {
		if set := &sets.Items[i]; set.DeletionTimestamp == nil && template.HasStaleTemplates(set) {
			found = append(found, fmt.Sprintf("StatefulSet %[1]s/%[2]s to store its owner's claim templates "+
				"(see: kubectl -n %[1]s events --for statefulset/%[2]s)", set.Namespace, set.Name))
		}
	}
	return found, err
}

func (d Drainer) changes(ctx context.Context, namespace string) (found []string, _ error) {
	var changes v1alpha1.VolumeChangeList
	err := d.Client.List(ctx, &changes, client.InNamespace(namespace))
	if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return nil, nil // The CRDs have gone first.
	}
	for i := range changes.Items {
		if change := &changes.Items[i]; model.Drains(change) {
			found = append(found, fmt.Sprintf("VolumeChange %s/%s (%s)", change.Namespace, change.Name, change.Status.Step))
		}
	}
	return found, err
}

func (d Drainer) holds(ctx context.Context, namespace string) (found []string, _ error) {
	for _, label := range []string{appsv1.StatefulSetPodNameLabel, v1alpha1.HeldLabel} {
		pods := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
		if err := d.Client.List(ctx, &pods, client.InNamespace(namespace), client.HasLabels{label}); err != nil {
			return nil, err
		}
		for _, pod := range pods.Items {
			if model.HeldBy(&corev1.Pod{ObjectMeta: pod.ObjectMeta}) != "" {
				found = append(found, fmt.Sprintf("the release of pod %s/%s", pod.Namespace, pod.Name))
			}
		}
	}
	return found, nil
}
