package pending

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"stowage.dev/stowage/internal/kit/untrusted"
)

// diffPods returns the strategic merge patch from one pod template to another, or nil if they are equal.
func diffPods(from, to corev1.PodTemplateSpec) ([]byte, error) {
	before, beforeErr := runtime.DefaultUnstructuredConverter.ToUnstructured(&from)
	after, afterErr := runtime.DefaultUnstructuredConverter.ToUnstructured(&to)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return nil, err
	}
	if err := cmp.Or(untrusted.CheckEntries(before), untrusted.CheckEntries(after)); err != nil {
		return nil, fmt.Errorf("a change of the pod template cannot be held back: %w", err)
	}
	keepEmptied(before, after)
	patch, err := strategicpatch.CreateTwoWayMergeMapPatch(before, after, corev1.PodTemplateSpec{})
	if err != nil || len(patch) == 0 {
		return nil, err
	}
	return json.Marshal(patch)
}

// keepEmptied makes a patch delete the last items of a collection one by one. It would otherwise delete the
// collection, with whatever someone else has added to it since.
func keepEmptied(before, after map[string]any) {
	for key, was := range before {
		if _, ok := after[key]; !ok {
			switch key {
			case "annotations", "nodeSelector":
				after[key] = map[string]any{}
			case "volumes", "volumeMounts", "volumeDevices", "env", "initContainers":
				after[key] = []any{}
			}
		}
		switch is := after[key].(type) {
		case map[string]any:
			keepEmptied(asObject(was), is)
		case []any:
			if key == "containers" || key == "initContainers" {
				keepEmptiedInContainers(was, is)
			}
		}
	}
}

func keepEmptiedInContainers(before any, after []any) {
	containers, _ := before.([]any)
	for _, was := range containers {
		if i := slices.IndexFunc(after, func(is any) bool { return asObject(is)["name"] == asObject(was)["name"] }); i >= 0 {
			keepEmptied(asObject(was), asObject(after[i]))
		}
	}
}

func asObject(node any) map[string]any {
	object, _ := node.(map[string]any)
	return object
}

func patchPod(pod corev1.PodTemplateSpec, patch []byte) (corev1.PodTemplateSpec, error) {
	if len(patch) == 0 {
		return pod, nil
	}
	var changes map[string]any
	original, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&pod)
	if err := errors.Join(err, json.Unmarshal(patch, &changes)); err != nil {
		return pod, err
	}
	merged, err := untrusted.MergePod(original, changes)
	if err != nil {
		return pod, fmt.Errorf("the pending edit does not apply to the pod template: %w", err)
	}
	var patched corev1.PodTemplateSpec
	err = json.Unmarshal(merged, &patched)
	return patched, err
}

// replay makes the change from one pod template to another in a third.
func replay(from, to, onto corev1.PodTemplateSpec) (corev1.PodTemplateSpec, error) {
	patch, err := diffPods(from, to)
	if err != nil {
		return onto, err
	}
	return patchPod(onto, patch)
}

// prunePod applies only the deletions of a patch.
func prunePod(pod corev1.PodTemplateSpec, patch []byte) (corev1.PodTemplateSpec, error) {
	patched, patchErr := patchPod(pod, patch)
	before, beforeErr := json.Marshal(pod)
	after, afterErr := json.Marshal(patched)
	schema, err := strategicpatch.NewPatchMetaFromStruct(pod)
	if err := errors.Join(patchErr, beforeErr, afterErr, err); err != nil {
		return pod, err
	}
	// A three-way patch takes its deletions from the first two, and the rest from the last two.
	deletions, err := strategicpatch.CreateThreeWayMergePatch(before, after, after, schema, true)
	if err != nil {
		return pod, err
	}
	return patchPod(pod, deletions)
}

// checkMounts refuses a pod template from which no pod could be made once some claim templates are gone.
func checkMounts(pod *corev1.PodSpec, removed []string) error {
	for _, name := range removed {
		if slices.ContainsFunc(pod.Volumes, func(volume corev1.Volume) bool { return volume.Name == name }) {
			continue
		}
		for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
			if uses(&container, name) {
				return fmt.Errorf("container %q would still mount %q, whose template is removed. Remove the mount, or add a volume of that name; "+
					"if a pending edit already does, revert that one first", container.Name, name)
			}
		}
	}
	return nil
}

func uses(container *corev1.Container, volume string) bool {
	return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume }) ||
		slices.ContainsFunc(container.VolumeDevices, func(device corev1.VolumeDevice) bool { return device.Name == volume })
}
