//go:build e2e && soak

package e2e

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

const stowageChart = cluster.Root + "/charts/stowage"

// parkMoves has one move that copies, one that holds its pod, and one past its commit that has no claim.
func parkMoves(t *testing.T) (moves []*parkedMove) {
	t.Helper()
	for _, point := range []string{"Copying", "Finishing", midSwap} {
		moves = append(moves, parkMove(cluster.NewNamespace(t), point, roomy(1, "online")))
	}
	for _, move := range moves {
		move.begin()
	}
	for _, move := range moves {
		move.await()
	}
	return moves
}

func TestSoakUpgradeMidMove(t *testing.T) {
	cluster.Reconfigure(t, "") // For the release as it was, at the end.
	n := cluster.NewNamespace(t)
	store, vault := n.Valkey("store"), n.Vault("vault")
	store.Declare(valkeyOf(persistent, shards(1), replicas(0)))
	vault.Declare(v1alpha1.VaultServiceSpec{
		Nodes: 1, Unseal: &v1alpha1.VaultUnseal{SecretName: "keys"},
		Etcd: v1alpha1.EtcdClusterSpec{Members: 1, Storage: cluster.Disk(small, "")},
	})
	moves := parkMoves(t)
	store.AwaitHealthy()
	vault.AwaitHealthy()
	before := identities(n)

	next := filepath.Join(t.TempDir(), "stowage")
	must.Succeed(t, os.CopyFS(next, os.DirFS(stowageChart)))
	crd := filepath.Join(next, "generated", "stowage.dev_volumechanges.yaml")
	text, err := os.ReadFile(crd)
	must.Succeed(t, err)
	must.Succeed(t, os.WriteFile(crd, bytes.Replace(text, []byte("  annotations:\n"), []byte("  annotations:\n    release: next\n"), 1), 0o600))
	// The same image under another name.
	cluster.Run(t, "helm", "upgrade", "stowage", next, "-n", cluster.OperatorNamespace, "--wait", "--reuse-values", "--set", "image.repository=docker.io/library/stowage")
	cluster.AwaitOperator(t)

	expectWords(t, cluster.Run(t, "kubectl", "get", "crd", "volumechanges.stowage.dev", "-o", "jsonpath={.metadata.annotations.release}"), "next")
	expectMovesFinish(moves)
	for _, move := range moves {
		move.ExpectStops("db-0")
		if changes := move.Changes(); len(changes) != 1 || changes[0].Status.Step != v1alpha1.StepSucceeded || len(changes[0].Status.Copy.LostMovers) > 0 {
			t.Errorf("the move at %s began again: %+v", move.point, changes)
		}
	}
	store.AwaitHealthy()
	vault.AwaitHealthy()
	if after := identities(n); !maps.Equal(before, after) {
		t.Errorf("the workloads' pods and claims were %v, and are %v", before, after)
	}
}

func TestSoakUninstallMidMove(t *testing.T) {
	for _, helm := range []string{"helm", "helm3"} {
		t.Run(helm, func(t *testing.T) {
			cluster.Reconfigure(t, "")
			uninstallMidMove(t, "", helm, "uninstall", "stowage", "-n", cluster.OperatorNamespace)
		})
	}
	t.Run("kubectl", func(t *testing.T) {
		cluster.Reconfigure(t, "")
		cluster.Run(t, "helm", "uninstall", "stowage", "-n", cluster.OperatorNamespace, "--wait")
		manifest := cluster.Run(t, "helm", "template", "stowage", stowageChart, "-n", cluster.OperatorNamespace,
			"--no-hooks", "--set", "crds.install=false,recreateQuietPeriod=3s")
		_, err := cluster.Command(manifest, "kubectl", "apply", "--server-side", "-f", "-")
		must.Succeed(t, err)
		cluster.AwaitOperator(t)
		uninstallMidMove(t, manifest, "kubectl", "delete", "-f", "-")
	})
}

func uninstallMidMove(t *testing.T, input, program string, args ...string) {
	t.Helper()
	kept := cluster.NewNamespace(t)
	manage(kept, ownsItsClaims(1), v1alpha1.AllowOnline)
	keeps := identities(kept)
	kept.Resize("db", medium)
	kept.AwaitGrown("db", medium)
	gap := cluster.NewNamespace(t)
	manage(gap, ownsItsClaims(1), v1alpha1.AllowOnline, recreates)
	owned := identities(gap)
	park(gap, "gap")
	gap.Resize("db", medium)
	moves := parkMoves(t)
	awaitGap(gap)
	copying, held, swapping := moves[0], moves[1], moves[2]

	ended := make(chan error, 1)
	go func() {
		_, err := cluster.Command(input, program, args...)
		ended <- err
	}()
	expectOnOldVolume(copying.Namespace, copying.oldVolume)
	expectOnOldVolume(held.Namespace, held.oldVolume)
	// Each of these alone keeps it waiting, and together for longer than one call of a webhook may take.
	for _, n := range []*cluster.Namespace{gap, swapping.Namespace} {
		select {
		case err := <-ended:
			t.Fatalf("the uninstall did not wait: %v", err)
		case <-time.After(20 * time.Second):
		}
		park(n, "")
	}
	must.Succeed(t, <-ended)

	if left := cluster.Run(t, "kubectl", "get", "-A", "-o", "name", "-l", "app.kubernetes.io/name=stowage",
		"serviceaccounts,secrets,services,deployments,jobs,roles,rolebindings,clusterroles,clusterrolebindings,"+
			"priorityclasses,poddisruptionbudgets,mutatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings"); left != "" {
		t.Errorf("these are left: %s", left)
	}
	expectAdopted(gap, owned)
	expectAdopted(kept, keeps)
	kept.Resize("db", medium) // Its owner's manifest needs no webhook any more.
	swapping.AwaitTidy(2)
	swapping.ExpectData("db-0")
	must.Succeed(t, swapping.CheckCapacity(small, "data-db-0"))
	copying.ExpectStops()
	for _, move := range moves {
		if changes := move.Changes(); len(changes) != 1 || len(changes[0].Finalizers)+len(cluster.Get[corev1.Pod](move.Namespace, "db-0").Finalizers) > 0 {
			t.Errorf("at %s, a finalizer is left or another change began: %+v", move.point, changes)
		}
	}

	cluster.Reconfigure(t, "")
	expectMovesFinish(moves)
}
