package workload

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"stowage.dev/stowage/api/v1alpha1"
)

// parse reads a value as a user would write it.
func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func wantYAML[T any](t *testing.T, got T, want string) {
	t.Helper()
	if !equality.Semantic.DeepEqual(got, parse[T](t, want)) {
		text, _ := json.Marshal(got)
		t.Errorf("Got %s, want %s.", text, want)
	}
}

func podWith(t *testing.T, options string) Pod {
	claim := corev1.VolumeMount{Name: "data", MountPath: "/data"}
	return Pod{
		Platform: Platform{AgentImage: "stowage:1"}, Options: parse[v1alpha1.PodOptions](t, options),
		Labels: map[string]string{"member": "a"}, Peers: map[string]string{"shard": "0"}, Siblings: map[string]string{"cluster": "db"},
		Server:   corev1.Container{Image: "server:1", Env: []corev1.EnvVar{{Name: "OURS"}}, VolumeMounts: []corev1.VolumeMount{claim}},
		Sidecars: []corev1.Container{{Name: "exporter"}}, Claims: []corev1.VolumeMount{claim},
	}
}

func templateOf(t *testing.T, pod Pod) corev1.PodTemplateSpec {
	t.Helper()
	template, err := pod.Template()
	if err != nil {
		t.Fatal(err)
	}
	return template
}

func TestThePodsSecurityContext(t *testing.T) {
	const always = "fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}, "
	openShift := &metav1.ObjectMeta{Annotations: map[string]string{"openshift.io/sa.scc.uid-range": "1000680000/10000"}}
	for name, c := range map[string]struct {
		namespace     *metav1.ObjectMeta
		options, want string
	}{
		"by default":   {&metav1.ObjectMeta{}, "{}", "runAsNonRoot: true, runAsUser: 1001, runAsGroup: 1001, fsGroup: 1001"},
		"another user": {&metav1.ObjectMeta{}, "securityContext: {runAsUser: 7}", "runAsNonRoot: true, runAsUser: 7, runAsGroup: 1001, fsGroup: 1001"},
		"root":         {&metav1.ObjectMeta{}, "securityContext: {runAsUser: 0, fsGroup: 0}", "runAsNonRoot: false, runAsUser: 0, runAsGroup: 1001, fsGroup: 0"},
		"on OpenShift": {openShift, "{}", "runAsNonRoot: true"},
		"on OpenShift, with volumePermissions": {
			openShift, "volumePermissions: true", "runAsNonRoot: true, runAsUser: 1001, runAsGroup: 1001, fsGroup: 1001",
		},
	} {
		t.Run(name, func(t *testing.T) {
			pod := podWith(t, c.options)
			pod.AssignsUsers = AssignsUsers(c.namespace)
			wantYAML(t, templateOf(t, pod).Spec.SecurityContext, "{"+always+c.want+"}")
			wantYAML(t, pod.Options, c.options)
		})
	}
}

func TestOnlyVolumePermissionsHasAnyRight(t *testing.T) {
	const restricted = "allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]"
	pod := podWith(t, "{volumePermissions: true, securityContext: {runAsUser: 7, fsGroup: 8}}")
	spec := templateOf(t, pod).Spec
	for _, container := range append(spec.Containers, spec.InitContainers[0]) {
		wantYAML(t, container.SecurityContext, "{"+restricted+"}}")
	}
	wantYAML(t, spec.InitContainers[1].SecurityContext, "{"+restricted+", add: [CHOWN]}, runAsUser: 0, runAsNonRoot: false}")
	wantYAML(t, spec.InitContainers[1].Args, "[own, --user=7, --group=8, /data]")
	wantYAML(t, spec.AutomountServiceAccountToken, "false")

	if pod.Claims = nil; len(templateOf(t, pod).Spec.InitContainers) != 1 {
		t.Error("A pod without claims runs a container as root.")
	}
}

func TestSpreading(t *testing.T) {
	const peers = "maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {shard: '0'}}"
	wantYAML(t, templateOf(t, podWith(t, "{}")).Spec.TopologySpreadConstraints,
		"[{topologyKey: kubernetes.io/hostname, "+peers+"}, {topologyKey: topology.kubernetes.io/zone, "+peers+"}]")

	own := templateOf(t, podWith(t, "topologySpreadConstraints: [{topologyKey: rack, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}, {labelSelector: {}}]")).Spec
	wantYAML(t, own.TopologySpreadConstraints, "[{topologyKey: rack, "+peers+"}, {labelSelector: {}}]")
	wantYAML(t, own.Affinity, "null")
}

func TestPodTemplateIsMerged(t *testing.T) {
	got := templateOf(t, podWith(t, `
podTemplate:
  metadata: {labels: {team: shop, member: b}}
  spec:
    affinity: {podAntiAffinity: null, nodeAffinity: {}}
    containers:
    - {name: proxy, image: "proxy:1"}
    - {name: server, env: [{name: THEIRS}]}`))
	wantYAML(t, got.Labels, "{team: shop, member: a}")
	wantYAML(t, got.Spec.Affinity, "{nodeAffinity: {}}")
	server := got.Spec.Containers[0]
	if len(got.Spec.Containers) != 3 || server.Image != "server:1" || server.SecurityContext == nil || len(server.VolumeMounts) != 2 ||
		len(server.Env) != 2 || !slices.Contains(server.Env, corev1.EnvVar{Name: "THEIRS"}) {
		t.Errorf("Got the containers %+v.", got.Spec.Containers)
	}
}

func TestMistakesInPodTemplateAreNamed(t *testing.T) {
	for patch, word := range map[string]string{
		"{tolerations: []}":                                                     `unknown field "tolerations"`,
		"{spec: {nodeselector: {a: b}}}":                                        "spec.nodeselector",
		"{spec: {priority: high}}":                                              "priority",
		"{spec: {containers: {name: server}}}":                                  "containers",
		"{spec: {containers: [{image: a}]}}":                                    "merge key: name",
		"{spec: {containers: [{name: server, $patch: delete}]}}":                "removes the container server",
		"{spec: null}":                                                          "removes the container server",
		"{spec: {containers: [{name: a, resources: {limits: {memory: 1GB}}}]}}": "quantities must match",
	} {
		if _, err := podWith(t, "podTemplate: "+patch).Template(); err == nil || !strings.Contains(err.Error(), "spec.podTemplate: ") || !strings.Contains(err.Error(), word) {
			t.Errorf("%s gives %v, want %q.", patch, err, word)
		}
	}
}
