//go:build e2e

package e2e

import (
	"errors"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

const chart = "testdata/chart"

// A tool deploys the chart. Those methods that return text return what the user sees.
type tool interface {
	deploy(n *cluster.Namespace, size string) string
	// rollBack returns to the deployment before the last, which had this size.
	rollBack(n *cluster.Namespace, size string) string
	uninstall(n *cluster.Namespace)
}

var tools = map[string]tool{
	"kubectl client side": kubectl{"--server-side=false"},
	"kubectl server side": kubectl{"--server-side=true"},
	"helm 3":              helm{"helm3"},
	"helm 4":              helm{"helm"},
}

type kubectl struct{ mode string }

func (kubectl) send(n *cluster.Namespace, size string, args ...string) string {
	n.T.Helper()
	manifest := cluster.Run(n.T, "helm", "template", chart, "--set", "size="+size)
	output, err := n.Kubectl(manifest, append(args, "-f", "-")...)
	must.Succeed(n.T, err)
	return output
}

func (k kubectl) deploy(n *cluster.Namespace, size string) string {
	return k.send(n, size, "apply", k.mode)
}
func (k kubectl) rollBack(n *cluster.Namespace, size string) string { return k.deploy(n, size) }
func (k kubectl) uninstall(n *cluster.Namespace)                    { k.send(n, small, "delete") }

type helm struct{ program string }

func (h helm) deploy(n *cluster.Namespace, size string) string {
	return cluster.Run(n.T, h.program, "-n", n.Name, "upgrade", "--install", "db", chart, "--set", "size="+size)
}

func (h helm) rollBack(n *cluster.Namespace, _ string) string {
	return cluster.Run(n.T, h.program, "-n", n.Name, "rollback", "db")
}

func (h helm) uninstall(n *cluster.Namespace) {
	cluster.Run(n.T, h.program, "-n", n.Name, "uninstall", "db")
}

func expectWords(t *testing.T, output, words string) {
	t.Helper()
	if !strings.Contains(output, words) {
		t.Fatalf("the output lacks %q:\n%s", words, output)
	}
}

func deployManaged(n *cluster.Namespace, with tool) {
	n.T.Helper()
	with.deploy(n, small)
	cluster.Run(n.T, "kubectl", "-n", n.Name, "apply", "-f", cluster.Root+"/examples/policy.yaml")
	n.Seed("db-0")
	n.AwaitReady("db")
}

func TestUpgradeTwiceRollBackAndUninstall(t *testing.T) {
	sideBySide(t)
	for name, with := range tools {
		t.Run(name, func(t *testing.T) {
			n := parallel(t)
			deployManaged(n, with)

			for _, size := range []string{medium, large} {
				expectWords(t, with.deploy(n, size), "grow to "+size+" in the background")
				n.AwaitGrown("db", size)
				n.AwaitRecreated("db", size)
			}

			expectWords(t, with.rollBack(n, medium), "keep their size")
			n.AwaitRecreated("db", medium)
			n.AwaitReady("db")
			n.ExpectData("db-0")
			must.Succeed(t, errors.Join(n.CheckRequest(large, "data-db-0"), n.CheckStops()))

			// The chart asks for its claims to go with the set, and three recreates must not have lost that.
			with.uninstall(n)
			awaitPodsGone(n, "db-0")
			cluster.Eventually(t, func() error {
				if _, err := cluster.Find[corev1.PersistentVolumeClaim](n, "data-db-0"); err == nil {
					return errors.New("the claim outlives its set")
				}
				return nil
			})
			n.AwaitReason("db", v1alpha1.ReasonTargetNotFound)
		})
	}
}

// makeMistake deploys a huge size that no claim is asked for.
func makeMistake(n *cluster.Namespace, with tool) {
	n.T.Helper()
	deployManaged(n, with)
	editPolicy(n, pause)
	n.AwaitReady("db")
	with.deploy(n, "320Ti")
	n.AwaitReason("db", v1alpha1.ReasonPaused)
}

func expectMistakeForgotten(n *cluster.Namespace, before *appsv1.StatefulSet) {
	n.T.Helper()
	editPolicy(n, resume)
	n.AwaitGrown("db", small)
	must.Succeed(n.T, errors.Join(checkIdle(n), n.CheckCondition("db", v1alpha1.ConditionTemplatesSynced, v1alpha1.ReasonSynced)))
	n.AwaitRecreated("db", small) // Only to see the pending edit go.
	if cluster.Get[appsv1.StatefulSet](n, "db").UID != before.UID {
		n.T.Error("the set was recreated")
	}
}

func TestMistakenSizeIsTakenBack(t *testing.T) {
	sideBySide(t)
	for name, with := range tools {
		t.Run(name, func(t *testing.T) {
			n := parallel(t)
			makeMistake(n, with)
			before := cluster.Get[appsv1.StatefulSet](n, "db")

			with.rollBack(n, small)

			expectMistakeForgotten(n, before)
		})
	}
}
