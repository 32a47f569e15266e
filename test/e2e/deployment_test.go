//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

// A site is the Deployment db. Each of its pods appends to a file of its own on the claim data until it is killed, and its last line says so.
type site struct {
	*cluster.Namespace
	// writers are all the pods that have been seen.
	writers []string
}

func startSite(n *cluster.Namespace, set *appsv1.StatefulSet, strategy appsv1.DeploymentStrategyType, allow v1alpha1.Allow) *site {
	n.T.Helper()
	set.Spec.Template.Spec.Containers[0].Command[2] = `log=/mnt/data/$HOSTNAME; trap 'while sleep 0.3; test -e /mnt/data/linger; do :; done; echo last >> $log; exit 0' TERM; while true; do echo more >> $log; sleep 0.2 & wait; done`
	d, policy := cluster.DeploymentLike(set), cluster.Policy("db", allow)
	d.Spec.Strategy.Type, policy.Spec.Target = strategy, v1alpha1.Target{Deployment: "db"}
	n.Add(&set.Spec.VolumeClaimTemplates[0])
	n.Add(d)
	n.Add(policy)
	s := &site{Namespace: n, writers: n.PodsOfDeployment("db")}
	n.AwaitReady("db")
	return s
}

// expectRestarted requires that all its pods are new, and see the last write of each earlier one.
func (s *site) expectRestarted() (pod string) {
	s.T.Helper()
	pods := s.PodsOfDeployment("db")
	for _, writer := range s.writers {
		if last := s.Shell(pods[0], "tail -n 1 /mnt/data/"+writer); last != "last" {
			s.T.Fatalf("the file of pod %s ends with %q", writer, last)
		}
	}
	s.writers = append(s.writers, pods...)
	if generation := cluster.Get[appsv1.Deployment](s.Namespace, "db").Generation; generation != 1 {
		s.T.Fatalf("the Deployment has been written %d times", generation)
	}
	return pods[0]
}

func (s *site) awaitSize(size string) {
	s.T.Helper()
	cluster.AtLength(s.T, func() error {
		return errors.Join(s.CheckCapacity(size, "data"), s.CheckCondition("db", v1alpha1.ConditionReady, v1alpha1.ReasonSatisfied))
	})
}

func TestADeploymentGrowsOfflineLeavesItsNodeAndRollsBack(t *testing.T) {
	n := parallel(t)
	s := startSite(n, database(1, "offline"), appsv1.RecreateDeploymentStrategyType, v1alpha1.AllowMove)
	n.ResizeClaim("data", medium)
	s.awaitSize(medium)
	s.expectRestarted()
	old := n.VolumeOf("data")

	cluster.Edit(n, "data", func(claim *corev1.PersistentVolumeClaim) { claim.Spec.StorageClassName = new(farClass) })
	cluster.AtLength(t, func() error {
		if n.VolumeOf("data") == old {
			return errors.New("the claim has its old volume")
		}
		return n.CheckTidy(2)
	})
	pod := s.expectRestarted()
	expectClass(n, farClass, "data")
	if node := n.NodeOf(pod); node != farNode {
		t.Fatalf("the pod is on %s", node)
	}

	n.AwaitReady("db")
	editPolicy(n, rollBackTo(cluster.Get[v1alpha1.VolumePolicy](n, "db").Status.Replaced[0].Name))
	n.AwaitReason("db", v1alpha1.ReasonRolledBack, "data")
	n.AwaitTidy(2)
	n.Shell(n.PodsOfDeployment("db")[0], "test ! -e /mnt/data/"+pod)

	// Its manifest still names the other class.
	cluster.Edit(n, "data", func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.StorageClassName, claim.Spec.Resources = new(farClass), cluster.Template("data", medium, "").Spec.Resources
	})
	cluster.Consistently(t, func() error { return n.CheckCondition("db", v1alpha1.ConditionStalled, v1alpha1.ReasonRolledBack) })
	if now := n.VolumeOf("data"); now != old {
		t.Errorf("the claim has volume %s, want %s", now, old)
	}
}

func TestThePodsOfADeploymentStopTogether(t *testing.T) {
	n := parallel(t)
	s := startSite(n, roomy(2, "local"), appsv1.RollingUpdateDeploymentStrategyType, v1alpha1.AllowShrink)
	n.ResizeClaim("data", small)
	n.AwaitReason("db", v1alpha1.ReasonDisruptionBlocked, "Set spec.maxUnavailable to 2")
	n.ExpectStops()

	cluster.Edit(n, "db", func(policy *v1alpha1.VolumePolicy) { policy.Spec.MaxUnavailable = new(int32(2)) })
	s.awaitSize(small)
	s.expectRestarted()
	n.AwaitTidy(2)
	n.ExpectStops("db", "db")
}

func TestAnEditWhileADeploymentIsDownIsNotLost(t *testing.T) {
	n := parallel(t)
	s := startSite(n, roomy(1, "online"), appsv1.RecreateDeploymentStrategyType, v1alpha1.AllowShrink)
	// The move cannot go on until this pod has stopped, and it takes its time.
	n.Shell(s.writers[0], "touch /mnt/data/linger")
	n.ResizeClaim("data", small)
	n.AwaitStep("db", v1alpha1.StepFinishing)
	n.ResizeClaim("data", medium)
	n.Shell(s.writers[0], "rm /mnt/data/linger")
	s.expectRestarted()
	s.awaitSize(medium)
}

func TestAToolChangesADeploymentsClaimWithNoDrift(t *testing.T) {
	sideBySide(t)
	const chart = "testdata/web"
	helm := func(program string) func(*cluster.Namespace, string) string {
		return func(n *cluster.Namespace, values string) string {
			return cluster.Run(n.T, program, "-n", n.Name, "upgrade", "--install", "web", chart, "--set", values)
		}
	}
	kubectl := func(n *cluster.Namespace, values string, args ...string) string {
		output, err := n.Kubectl(cluster.Run(n.T, "helm", "template", chart, "--set", values), append(args, "-f", "-")...)
		must.Succeed(n.T, err)
		return output
	}
	for name, deploy := range map[string]func(*cluster.Namespace, string) string{
		"helm 4": helm("helm"), "kubectl client side": func(n *cluster.Namespace, values string) string { return kubectl(n, values, "apply") },
	} {
		t.Run(name, func(t *testing.T) {
			n := parallel(t)
			deploy(n, "class=online,size="+medium)
			n.Shell(n.PodsOfDeployment("web")[0], "echo kept > /mnt/data/note")

			const values = "class=late,size=" + small
			expectWords(t, deploy(n, values), "PVC data moves to a new volume")
			cluster.AtLength(t, func() error { return errors.Join(n.CheckCapacity(small, "data"), n.CheckTidy(2)) })
			n.Shell(n.PodsOfDeployment("web")[0], "grep kept /mnt/data/note")
			expectClass(n, "late", "data")
			before := cluster.Get[corev1.PersistentVolumeClaim](n, "data")
			deploy(n, values)
			if after := cluster.Get[corev1.PersistentVolumeClaim](n, "data"); after.Spec.String() != before.Spec.String() || metav1.HasAnnotation(after.ObjectMeta, v1alpha1.PendingEditAnnotation) {
				t.Fatalf("the same manifest has made\n%v\nof\n%v", after, before)
			}

			// It would conflict if the size were Stowage's now.
			deploy(n, "class=late,size="+large)
			cluster.Eventually(t, func() error {
				if err := errors.Join(n.CheckCapacity(large, "data"), n.CheckStops("web")); err != nil {
					return fmt.Errorf("after a growth: %w", err)
				}
				return nil
			})
		})
	}
}
