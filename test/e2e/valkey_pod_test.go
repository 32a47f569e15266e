//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

func serverOf(t testing.TB, pod *corev1.Pod) corev1.Container {
	t.Helper()
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == "server" })
	if i < 0 {
		t.Fatalf("pod %s has no container named server", pod.Name)
	}
	return pod.Spec.Containers[i]
}

// expectConfined requires a read-only root, and no capabilities but those given.
func expectConfined(t testing.TB, container corev1.Container, capabilities ...corev1.Capability) {
	t.Helper()
	got := container.SecurityContext
	if got == nil || !ptr.Deref(got.ReadOnlyRootFilesystem, false) || ptr.Deref(got.AllowPrivilegeEscalation, true) || got.Capabilities == nil ||
		!slices.Equal(got.Capabilities.Drop, []corev1.Capability{"ALL"}) || !slices.Equal(got.Capabilities.Add, capabilities) {
		t.Errorf("container %s has %v, want a read-only root and the capabilities %v", container.Name, got, capabilities)
	}
}

func expectUser(t testing.TB, pod *corev1.Pod, want int64) {
	t.Helper()
	got := ptr.Deref(serverOf(t, pod).SecurityContext.RunAsUser, ptr.Deref(pod.Spec.SecurityContext.RunAsUser, 0))
	if got != want {
		t.Errorf("pod %s runs as user %d, want %d", pod.Name, got, want)
	}
}

func expectSecureDefaults(v *cluster.Valkey) {
	v.T.Helper()
	for _, server := range v.Servers() {
		expectUser(v.T, &server.Pod, 1001)
		for _, container := range slices.Concat(server.Pod.Spec.InitContainers, server.Pod.Spec.Containers) {
			expectConfined(v.T, container)
		}
		if ptr.Deref(server.Pod.Spec.AutomountServiceAccountToken, true) {
			v.T.Errorf("pod %s has a token", server.Pod.Name)
		}
		_, err := cluster.Endpoint{}.Ask(server.IP, "DBSIZE")
		must.Succeed(v.T, checkDenied(err, "NOAUTH"))
	}
	for shard := range int(v.Object().Spec.Shards) {
		// Each of the lab's nodes is a zone.
		if primary, replica := v.Shard(shard); primary.Pod.Spec.NodeName == replica.Pod.Spec.NodeName {
			v.T.Errorf("both servers of shard %d are on %s", shard, primary.Pod.Spec.NodeName)
		}
		cluster.Eventually(v.T, func() error {
			budget := cluster.Get[policyv1.PodDisruptionBudget](v.Namespace, fmt.Sprintf("%s-%d", v.Cluster, shard))
			if budget.Status.CurrentHealthy != 2 || budget.Status.DisruptionsAllowed != 1 {
				return fmt.Errorf("budget %s has %+v, want it to let one of two pods go", budget.Name, budget.Status)
			}
			return nil
		})
	}
}

func TestValkeyOptionsAndSettings(t *testing.T) {
	n := parallel(t)
	n.Add(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "store"}})
	v := startValkey(n, persistent, podOptions)

	v.Step("the options reach the pods", func(t *testing.T) {
		for _, server := range v.Servers() {
			expectPodOptions(t, &server.Pod)
		}
	})
	// If this were not kept as text, it would end the value and turn the append-only file off.
	const awkward = "a \"b\" 'c' \\\nappendonly no"
	v.Step("a setting is applied live", func(*testing.T) {
		v.Undisturbed(func() { v.Change(setting("ignore-warnings", awkward)) })
		v.ExpectSetting("ignore-warnings", awkward)
	})
	v.Step("a setting that Stowage owns is refused by name", func(*testing.T) {
		expectRefused(v, setting("appendonly", "no"), "appendonly")
	})
	v.Step("a value that the server rejects changes nothing", func(*testing.T) {
		v.Undisturbed(func() {
			v.Edit(func(s *valkeySpec) { s.Config["maxmemory-policy"], s.Config["maxmemory-samples"] = "whatever", "7" })
			v.AwaitStall(v1alpha1.ReasonInvalidSetting, "maxmemory-policy")
			v.ExpectSetting("maxmemory-samples", "5")
			v.Change(setting("maxmemory-policy", "volatile-lru"))
		})
		v.ExpectSetting("maxmemory-samples", "7")
	})
	v.Step("a removed setting rolls, and the others outlive that", func(*testing.T) {
		roll(v, func(s *valkeySpec) { delete(s.Config, "maxmemory-samples") })
		v.ExpectSetting("maxmemory-samples", "5")
		v.ExpectSetting("ignore-warnings", awkward)
		v.ExpectSetting("appendonly", "yes")
	})
	v.Step("a bad image stops at one replica, and a revert heals", func(t *testing.T) {
		primary, _ := v.Shard(0)
		v.Planned(func() {
			v.Edit(image("lab.test/busybox:1"))
			v.AwaitStall(v1alpha1.ReasonServerDown)
			if now := cluster.Get[corev1.Pod](n, primary.Pod.Name); now.UID != primary.Pod.UID || now.DeletionTimestamp != nil {
				t.Error("the primary was stopped")
			}
			v.Edit(image(""))
			v.AwaitApplied()
		})
	})
}

func podOptions(s *valkeySpec) {
	s.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(2002)), FSGroup: new(int64(2002))}
	s.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "registry"}}
	s.ServiceAccountName = "store"
	s.TerminationGracePeriodSeconds = new(int64(45))
	s.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{MaxSkew: 2, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule}}
	s.Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("200Mi")}
	podTemplate(`{"metadata": {"labels": {"team": "shop"}}, "spec": {"containers": [{"name": "server", "env": [{"name": "TZ", "value": "UTC"}]}]}}`)(s)
}

func expectPodOptions(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	expectUser(t, pod, 2002)
	server, spread := serverOf(t, pod), pod.Spec.TopologySpreadConstraints
	for option, arrived := range map[string]bool{
		"imagePullSecrets":              slices.Contains(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: "registry"}),
		"serviceAccountName":            pod.Spec.ServiceAccountName == "store",
		"terminationGracePeriodSeconds": *pod.Spec.TerminationGracePeriodSeconds == 45,
		"topologySpreadConstraints":     len(spread) == 1 && spread[0].MaxSkew == 2 && spread[0].LabelSelector != nil,
		"resources":                     server.Resources.Limits.Memory().String() == "200Mi",
		"podTemplate":                   pod.Labels["team"] == "shop" && slices.Contains(server.Env, corev1.EnvVar{Name: "TZ", Value: "UTC"}),
	} {
		if !arrived {
			t.Errorf("%s did not reach pod %s", option, pod.Name)
		}
	}
}
