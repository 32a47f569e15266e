package webhook

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// followDefaultClass keeps the record by which claims return to the default class. It says what becomes of the claims of
// each template that no longer names a class.
func (w webhooks) followDefaultClass(ctx context.Context, policy *v1alpha1.VolumePolicy, stored, recorded *appsv1.StatefulSet, edits []pending.Edit) ([]string, error) {
	if len(edits) == 0 {
		return nil, nil
	}
	set := statefulset.Set{StatefulSet: stored, Claims: map[string]*corev1.PersistentVolumeClaim{}}
	classes, err := w.cluster.Classes(ctx)
	if err := errors.Join(err, w.cluster.AddClaimsOf(ctx, &set, statefulset.VolumeNames(policy, stored))); err != nil {
		return nil, err
	}
	former := template.FormerClassesAfter(set, classes, edits)
	former.WriteTo(recorded)

	var said []string
	for _, edit := range edits {
		name := edit.After.Name
		if model.ClassOf(&edit.Before) == nil || model.ClassOf(&edit.After) != nil {
			continue
		}
		elsewhere := slices.DeleteFunc(set.ClassesOf(name), func(class string) bool { return class == classes.Default() })
		switch {
		case model.Override(policy, name).StorageClassName != nil:
			said = append(said, fmt.Sprintf("the PVCs of %q follow the StorageClass in VolumePolicy %s, not the template's", name, policy.Name))
		case len(elsewhere) == 0:
		case former[name] != "":
			said = append(said, moveWarning(policy, name, former[name]))
		default:
			said = append(said, fmt.Sprintf("existing PVCs of %q keep StorageClass %q, as the template names none; "+
				"to move them, set its storageClassName", name, elsewhere[0]))
		}
	}
	return said, nil
}
