package pending_test

import (
	"encoding/json"
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"stowage.dev/stowage/internal/volume/template/pending"
)

// This file builds whole manifests, and plays those who write them.

type change func(*appsv1.StatefulSet)

func manifest(changes ...change) *appsv1.StatefulSet {
	set := setOf()
	set.Spec.Template.Spec.Containers = []corev1.Container{{Name: "server", Image: "server:1"}}
	return changed(set, changes...)
}

func changed(set *appsv1.StatefulSet, changes ...change) *appsv1.StatefulSet {
	set = set.DeepCopy()
	for _, apply := range changes {
		apply(set)
	}
	return set
}

func server(set *appsv1.StatefulSet) *corev1.Container { return &set.Spec.Template.Spec.Containers[0] }

func mount(set *appsv1.StatefulSet, name string) {
	server(set).VolumeMounts = append(server(set).VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
}

func addVolume(set *appsv1.StatefulSet, name string, source corev1.VolumeSource) {
	set.Spec.Template.Spec.Volumes = append(set.Spec.Template.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
}

// has adds a template of 1Gi, and mounts it.
func has(name string) change {
	return func(set *appsv1.StatefulSet) {
		set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, volume(name, "1Gi"))
		mount(set, name)
	}
}

// scratch adds an emptyDir, and mounts it.
func scratch(name string) change {
	return func(set *appsv1.StatefulSet) {
		addVolume(set, name, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
		mount(set, name)
	}
}

// placeholder adds a volume that a template of its name replaces, as the StarRocks operator does.
func placeholder(name string) change {
	return func(set *appsv1.StatefulSet) {
		addVolume(set, name, corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}})
	}
}

func sized(name, size string) change {
	return func(set *appsv1.StatefulSet) {
		for _, template := range set.Spec.VolumeClaimTemplates {
			if template.Name == name {
				template.Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse(size)
			}
		}
	}
}

func image(name string) change { return func(set *appsv1.StatefulSet) { server(set).Image = name } }

func env(name string) change {
	return func(set *appsv1.StatefulSet) { server(set).Env = append(server(set).Env, corev1.EnvVar{Name: name}) }
}

// A write returns what is stored after it.
type write func(t *testing.T, stored *appsv1.StatefulSet) *appsv1.StatefulSet

// applied is the three-way merge of kubectl apply and Helm 3.
func applied(author string, last, next *appsv1.StatefulSet) write {
	return func(t *testing.T, stored *appsv1.StatefulSet) *appsv1.StatefulSet {
		t.Helper()
		original, err1 := json.Marshal(last)
		modified, err2 := json.Marshal(next)
		current, err3 := json.Marshal(stored)
		schema, err4 := strategicpatch.NewPatchMetaFromStruct(stored)
		patch, err5 := strategicpatch.CreateThreeWayMergePatch(original, modified, current, schema, true)
		merged, err6 := strategicpatch.StrategicMergePatch(current, patch, stored)
		var sent appsv1.StatefulSet
		if err := errors.Join(err1, err2, err3, err4, err5, err6, json.Unmarshal(merged, &sent)); err != nil {
			t.Fatal(err)
		}
		return admit(t, author, stored, &sent)
	}
}

// edited changes what it has read.
func edited(author string, edit change) write {
	return func(t *testing.T, stored *appsv1.StatefulSet) *appsv1.StatefulSet {
		t.Helper()
		return admit(t, author, stored, changed(stored, edit))
	}
}

// unseen is an edit while the webhook is down.
func unseen(edit change) write {
	return func(_ *testing.T, stored *appsv1.StatefulSet) *appsv1.StatefulSet { return changed(stored, edit) }
}

func admit(t *testing.T, author string, stored, sent *appsv1.StatefulSet) *appsv1.StatefulSet {
	t.Helper()
	if _, err := pending.RecordBy(author, overTheWire(t, stored), sent); err != nil {
		t.Fatalf("the update was refused: %v", err)
	}
	if !equality.Semantic.DeepEqual(sent.Spec.VolumeClaimTemplates, stored.Spec.VolumeClaimTemplates) {
		t.Fatalf("Kubernetes would refuse the templates %v", sent.Spec.VolumeClaimTemplates)
	}
	return overTheWire(t, sent)
}

// expectFulfilled compares what a recreate would make with a manifest.
func expectFulfilled(t *testing.T, set, want *appsv1.StatefulSet) {
	t.Helper()
	got := set.DeepCopy()
	if err := pending.CarryOut(got); err != nil {
		t.Fatal(err)
	}
	if !equality.Semantic.DeepEqual(got, want) {
		t.Fatalf("the recreated set would differ:\n%s", diff.Diff(want, got))
	}
	if got, want := sizes(got.Spec.VolumeClaimTemplates), sizes(want.Spec.VolumeClaimTemplates); got != want {
		t.Fatalf("the recreated set would spell its sizes %s, want %s", got, want)
	}
}
