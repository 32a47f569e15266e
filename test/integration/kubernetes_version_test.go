package integration

import (
	"os/exec"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// The first releases of Kubernetes that have these by default.
const (
	recordOfDriverErrors = "1.32"
	attributesClasses    = "1.34"
)

func kubernetesSince(t *testing.T, release string) bool {
	t.Helper()
	server, err := discovery.NewDiscoveryClientForConfigOrDie(adminConfig).ServerVersion()
	if err != nil {
		t.Fatal(err)
	}
	return version.MustParseGeneric(server.GitVersion).AtLeast(version.MustParseGeneric(release))
}

func TestChartRefusesAKubernetesThatCannotGuardARecreate(t *testing.T) {
	t.Parallel()
	if err := dependOnChart(); err != nil {
		t.Fatal(err)
	}
	for release, accepted := range map[string]bool{
		"1.29.15": false, "v1.29.15-eks-4f2a1c0": false,
		"1.30.0": true, "v1.30.0-eks-036c24b": true, "v1.30.3-gke.1639000": true, "v1.31.4+k3s1": true,
	} {
		output, err := exec.Command(program("helm"), "template", "stowage", chartFolder, "--kube-version", release).CombinedOutput()
		if refused := err != nil && strings.Contains(string(output), "requires kubeVersion"); refused == accepted || (accepted && err != nil) {
			t.Errorf("%s: got %v: %.200s", release, err, output)
		}
	}
}

func TestAttributesClassIsAskedForOrStallsWhereKubernetesDropsIt(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet(), policy())
	s.awaitReady("1Gi")

	must.Succeed(s, edit(s, admin, s.policy(), func(policy *v1alpha1.VolumePolicy) {
		policy.Spec.Volumes = []v1alpha1.Volume{{Name: "data", VolumeAttributesClassName: new("gold")}}
	}))

	if kubernetesSince(t, attributesClasses) {
		must.Await(s, "the claim to ask for its attributes class", func() (bool, any) {
			return ptr.Deref(s.claim("data-db-0").Spec.VolumeAttributesClassName, "") == "gold", s.policy().Status
		})
		return
	}
	s.awaitStall(v1alpha1.ReasonRequestRefused, "data-db-0", "gold", "Kubernetes 1.34")
	s.replacePolicy(policy())
	s.awaitReady("1Gi")
}
