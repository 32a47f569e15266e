//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/etcd/server"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

func TestEtcdClusterExample(t *testing.T) {
	e := applyEtcdExample(parallel(t), "cluster", "coordination")
	e.Step("it is secure by default", func(t *testing.T) {
		for _, pod := range e.Pods() {
			expectUser(t, &pod, 1001)
			for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
				expectConfined(t, container)
			}
			expectCertificateNeeded(e, pod)
		}
		kubectlWithPlugin(t, "", 0, []string{"get", "etcdclusters", "-n", e.Name}, "coordination 3/3 3/3 3.7")
	})
	e.Step("the disks and the quota grow, and the pods stay", func(*testing.T) {
		expectQuota(e, 200, 256)
		asSameMembers(e, func() { onSamePods(e, func() { e.Change(etcdSize("2Gi")) }) })
		expectQuota(e, 700, 768)
	})
	e.Step("a setting rolls the members, the leader last", func(t *testing.T) {
		leader := e.InRole(v1alpha1.EtcdLeader)
		asSameMembers(e, func() { e.Change(etcdConfig("max-txn-ops", "1")) })
		expectLeaderStoppedLast(e, leader)
		err := e.Ask(e.ServiceIP(), func(ctx context.Context, client *clientv3.Client) error {
			_, err := client.Txn(ctx).Then(clientv3.OpGet("a"), clientv3.OpGet("b")).Commit()
			return err
		})
		must.Succeed(t, checkDenied(err, "too many operations"))
	})
	loseEtcdLeader(e)
	deleteEtcdPods(e)
}

func expectCertificateNeeded(e *cluster.Etcd, pod corev1.Pod) {
	ctx, cancel := context.WithTimeout(e.T.Context(), time.Minute)
	defer cancel()
	agent := contract.Agent{Host: pod.Status.PodIP, TLS: e.Login()}
	ask := func(conn server.Conn) error {
		_, err := conn.Facts(ctx)
		return err
	}
	must.Succeed(e.T, server.With(agent.Host, agent.TLS, ask))
	agent.TLS.Certificates = nil
	if server.With(agent.Host, agent.TLS, ask) == nil {
		e.T.Errorf("pod %s serves a client that has no certificate", pod.Name)
	}
	_, err := agent.State(ctx, e.Name, pod.Name)
	must.Succeed(e.T, checkDenied(err, "client certificate"))
}

func TestEtcdBackupAndRestoreExamples(t *testing.T) {
	e := applyEtcdExample(parallel(t), "backup", "ledger")
	e.Lossless(func() {})
	e.Step("a second member loses its claim, and the user recovers from the third", func(*testing.T) {
		survivor := e.Member(1)
		e.Destroy(e.Member(0), e.Member(2))
		expectNoEtcd(e, v1alpha1.ReasonQuorumLost, "ledger-0, ledger-2")
		asSameMembers(e, func() { recoverEtcd(e, survivor) }, e.Member(0), e.Member(2))
		e.ExpectKeys()
	})
	var snapshot v1alpha1.EtcdSnapshot
	e.Step("a snapshot is taken on schedule", func(t *testing.T) {
		e.Edit(func(s *etcdSpec) { s.Backup.Schedule = "@every 5s" })
		snapshot = e.AwaitSnapshot()
		cluster.Eventually(t, func() error { return e.CheckState(v1alpha1.ConditionBackedUp, v1alpha1.ReasonSatisfied, "ledger-") })
		e.Edit(func(s *etcdSpec) { s.Backup = nil })
	})
	e.Step("a new cluster starts from it", func(t *testing.T) {
		copied := applyEtcdExample(e.Namespace, "restore", "ledger-copy")
		if got, want := countKeys(copied, "kept/"), countKeys(e, "kept/"); got != want {
			t.Fatalf("the copy has %d keys, want %d", got, want)
		}
		if revision := copied.Revision(); revision <= e.Revision() || !strings.Contains(snapshot.Snapshot, e.Object().Status.ClusterID) {
			t.Fatalf("the copy of %+v is at revision %d, want it past any that a client has seen", snapshot, revision)
		}
	})
}

func TestEtcdScalesOutAndIn(t *testing.T) {
	e := startEtcd(parallel(t), etcdSpec{Storage: cluster.Disk(small, "")})
	asSameMembers(e, func() {
		e.Change(etcdMembers(5))
		makeLeader(e, 4)
		e.Change(etcdMembers(3))
	})
	if claims := e.Claims(); len(claims) != 5 {
		t.Fatalf("%d claims are left, want all 5", len(claims))
	}
}

func makeLeader(e *cluster.Etcd, ordinal int) {
	e.T.Helper()
	cluster.Eventually(e.T, func() error {
		statuses := e.Statuses()
		heir := statuses[ordinal].Header.MemberId
		at := slices.IndexFunc(statuses, func(s *clientv3.StatusResponse) bool { return s.Leader == s.Header.MemberId })
		if at < 0 {
			return fmt.Errorf("none of %d members leads", len(statuses))
		}
		return e.Ask(e.Pods()[at].Status.PodIP, func(ctx context.Context, client *clientv3.Client) error {
			_, err := client.MoveLeader(ctx, heir)
			return err
		})
	})
}
