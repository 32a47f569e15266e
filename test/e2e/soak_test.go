//go:build e2e && soak

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

func TestSoakRecreateThirtyTimes(t *testing.T) {
	n := cluster.NewNamespace(t)
	manage(n, ownsItsClaims(3), v1alpha1.AllowOnline, recreates)
	replicas := int32(3)
	for round := 1; round <= 30; round++ {
		// The garbage collector may not know a new pod's claim yet, which is when a plain recreate loses it.
		if round%6 == 0 {
			replicas++
			n.Scale("db", replicas)
			n.Seed(fmt.Sprintf("db-%d", replicas-1))
		}
		before := identities(n)
		size := fmt.Sprintf("%dMi", 320+16*round)

		n.Resize("db", size)

		n.AwaitRecreated("db", size)
		expectAdopted(n, before)
	}
	n.AwaitGrown("db", "800Mi")
}

func TestSoakSecondLabRunsBesideThisOne(t *testing.T) {
	n := cluster.NewNamespace(t)
	manage(n, database(1, "online"), v1alpha1.AllowOnline)
	other := func(args ...string) string {
		return cluster.Run(t, "env", append([]string{"LAB_NAME=beside-" + n.Name[len(n.Name)-5:], cluster.Lab}, args...)...)
	}
	defer other("down")

	other("up", "1")
	other("run", "helm", "install", "db", chart, "--set", "size="+small, "--wait")
	if namespaces := other("run", "kubectl", "get", "namespaces"); strings.Contains(namespaces, n.Name) {
		t.Fatalf("the second cluster has a namespace of the first:\n%s", namespaces)
	}
	other("down")

	n.Resize("db", medium)
	n.AwaitGrown("db", medium)
	n.ExpectStops()
}

func TestSoakLabNodeStartsWhileTheAPIServerIsDown(t *testing.T) {
	kubeletLog := filepath.Join(strings.TrimSpace(cluster.Run(t, cluster.Lab, "logs")), "node3-kubelet.log")
	failures := func() int {
		text, err := os.ReadFile(kubeletLog)
		must.Succeed(t, err)
		return strings.Count(string(text), "plugin registration failed")
	}
	func() {
		cluster.Run(t, cluster.Lab, "stop", "node3")
		cluster.Run(t, cluster.Lab, "service", "stop", "apiserver")
		defer cluster.Run(t, cluster.Lab, "service", "start", "apiserver")
		before := failures()
		cluster.Run(t, cluster.Lab, "start", "node3")
		cluster.Eventually(t, func() error {
			if failures() < before+3 {
				return errors.New("not all three drivers have failed to register")
			}
			return nil
		})
	}()

	awaitVolumesOn(t, "node3")
	cluster.AwaitOperator(t)
}

func TestSoakLabRestartsAKubeletThatExits(t *testing.T) {
	config := filepath.Join(strings.TrimSpace(cluster.Run(t, cluster.Lab, "logs")), "../node3/kubelet.yaml")
	pid := cluster.Run(t, "pgrep", "--full", "^kubelet --config "+regexp.QuoteMeta(config))
	cluster.Run(t, "kill", "-KILL", strings.TrimSpace(pid))

	awaitVolumesOn(t, "node3")
}

// awaitVolumesOn starts a new pod with a volume. Until its kubelet is back, a node's old pods still look as they did.
func awaitVolumesOn(t *testing.T, node string) {
	witness := database(1, "online")
	witness.Spec.Template.Spec.NodeName = node
	n := cluster.NewNamespace(t)
	n.Add(witness)
	n.AwaitPods("db-0")
}
