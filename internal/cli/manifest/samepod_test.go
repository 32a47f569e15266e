package manifest

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestSamePod(t *testing.T) {
	const stored = `{metadata: {annotations: {restartedAt: now, checksum: a}}, spec: {dnsPolicy: ClusterFirst, securityContext: {}, containers: [
		{name: a, image: "a:1", imagePullPolicy: IfNotPresent, args: [x], resources: {limits: {memory: 1Gi}}, ports: [{containerPort: 1, protocol: TCP}]}]}}`
	pod := func(text string) (template corev1.PodTemplateSpec) {
		if err := yaml.UnmarshalStrict([]byte(text), &template); err != nil {
			t.Fatal(err)
		}
		return template
	}
	const same = `name: a, image: "a:1", args: [x], resources: {limits: {memory: 1024Mi}}, ports: [{containerPort: 1}]`
	for name, c := range map[string]struct {
		edit func(*corev1.PodTemplateSpec, *corev1.Container)
		same bool
	}{
		"as it was":          {func(*corev1.PodTemplateSpec, *corev1.Container) {}, true},
		"an empty list":      {func(_ *corev1.PodTemplateSpec, c *corev1.Container) { c.Env = []corev1.EnvVar{} }, true},
		"another image":      {func(_ *corev1.PodTemplateSpec, c *corev1.Container) { c.Image = "a:2" }, false},
		"a default replaced": {func(_ *corev1.PodTemplateSpec, c *corev1.Container) { c.ImagePullPolicy = corev1.PullNever }, false},
		"a list added":       {func(_ *corev1.PodTemplateSpec, c *corev1.Container) { c.Command = []string{"x"} }, false},
		"a list removed":     {func(_ *corev1.PodTemplateSpec, c *corev1.Container) { c.Args = nil }, false},
		"an object removed":  {func(_ *corev1.PodTemplateSpec, c *corev1.Container) { c.Resources.Limits = nil }, false},
		"another checksum":   {func(p *corev1.PodTemplateSpec, _ *corev1.Container) { p.Annotations["checksum"] = "b" }, false},
	} {
		sent := pod(`{metadata: {annotations: {checksum: a}}, spec: {containers: [{` + same + `}]}}`)
		c.edit(&sent, &sent.Spec.Containers[0])
		if got := SamePod(sent, pod(stored)); got != c.same {
			t.Errorf("With %s it is %t.", name, got)
		}
	}
}
