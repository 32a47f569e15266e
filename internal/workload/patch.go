package workload

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/json"
	strictjson "sigs.k8s.io/json"

	"stowage.dev/stowage/internal/kit/untrusted"
)

// maxPatch is in bytes. The cache holds a podTemplate several times for each server.
const maxPatch = 64 << 10

func (p Pod) patch(template corev1.PodTemplateSpec) (corev1.PodTemplateSpec, error) {
	if p.Options.PodTemplate == nil {
		return *template.DeepCopy(), nil
	}
	var patched corev1.PodTemplateSpec
	text, err := json.Marshal(template)
	if err != nil {
		return patched, err
	}
	if text, err = merge(text, p.Options.PodTemplate.Raw); err != nil {
		return patched, err
	}
	mistakes, err := strictjson.UnmarshalStrict(text, &patched)
	if err := errors.Join(append(mistakes, err)...); err != nil {
		return patched, err
	}
	// A merge puts new containers first.
	containers := patched.Spec.Containers
	at := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == ServerContainer })
	if at < 0 {
		return patched, errors.New("it removes the container " + ServerContainer)
	}
	patched.Spec.Containers = slices.Concat(containers[at:at+1], containers[:at], containers[at+1:])
	patched.Labels = Merged(patched.Labels, p.Labels)
	return patched, nil
}

// merge has to withstand any JSON, as no schema checks a podTemplate.
func merge(template, patch []byte) ([]byte, error) {
	if len(patch) > maxPatch {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(patch), maxPatch)
	}
	var original, changes map[string]any
	if err := errors.Join(json.Unmarshal(template, &original), json.Unmarshal(patch, &changes)); err != nil {
		return nil, err
	}
	return untrusted.MergePod(original, changes)
}
