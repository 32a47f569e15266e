//go:build e2e && soak

package e2e

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/certificate"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

func etcdClass(class string) func(*etcdSpec) {
	return func(s *etcdSpec) { s.Storage.StorageClassName, s.Storage.Allow = &class, v1alpha1.AllowMove }
}

func TestSoakEtcdVolumes(t *testing.T) {
	e := startEtcd(parallel(t), etcdSpec{Storage: cluster.Disk("512Mi", "offline")})
	e.Step("the disks grow offline, the leader's last", func(*testing.T) {
		leader := e.InRole(v1alpha1.EtcdLeader)
		asSameMembers(e, func() { e.Change(etcdSize(large)) })
		expectLeaderStoppedLast(e, leader)
		expectQuota(e, 200, 256)
	})
	e.Step("they move to another class", func(t *testing.T) {
		asSameMembers(e, func() { e.Change(etcdClass("online")) })
		for _, pod := range e.Pods() {
			if class := *cluster.Get[corev1.PersistentVolumeClaim](e.Namespace, "data-"+pod.Name).Spec.StorageClassName; class != "online" {
				t.Errorf("pod %s is on class %s", pod.Name, class)
			}
		}
	})
	loseEtcdLeader(e)
}

func TestSoakEtcdIsCreatedAgainOverItsClaims(t *testing.T) {
	e := startEtcd(parallel(t), etcdSpec{Storage: cluster.Disk(small, "")})
	e.Step("with fewer members", func(*testing.T) {
		asSameMembers(e, func() {
			e.Remove(e.Object())
			e.Declare(etcdSpec{Members: 1, Storage: cluster.Disk(small, "")})
			e.AwaitHealthy()
		})
		e.ExpectKeys()
	})
	e.Step("retired claims are used again", func(*testing.T) { e.Change(etcdMembers(3)) })
	e.Step("and deleted if that is asked", func(*testing.T) {
		e.Change(func(s *etcdSpec) { s.Members, s.Storage.WhenDeleted = 1, v1alpha1.RetentionDelete })
		awaitEtcdClaims(e, 1)
		e.Remove(e.Object())
		awaitEtcdClaims(e, 0)
	})
}

func awaitEtcdClaims(e *cluster.Etcd, want int) {
	e.T.Helper()
	cluster.Eventually(e.T, func() error {
		if got := len(e.Claims()); got != want {
			return fmt.Errorf("there are %d claims, want %d", got, want)
		}
		return nil
	})
}

func TestSoakEtcdBadEditsAreUndone(t *testing.T) {
	e := parallel(t).Etcd("etcd")
	e.Step("at creation, with no claims and no TLS", func(*testing.T) {
		spec := etcdSpec{Storage: cluster.Disk("0", ""), TLS: &v1alpha1.TLS{Enabled: new(false)}}
		etcdConfig("no-such-setting", "1")(&spec)
		e.Declare(spec)
		e.AwaitStall(v1alpha1.ReasonInvalidSetting, "no-such-setting")
		e.Edit(func(s *etcdSpec) { s.Config = nil })
		e.AwaitHealthy()
	})
	for _, bad := range []struct {
		edit          func(*etcdSpec)
		reason, words string
	}{
		{etcdConfig("snapshot-count", "$(POD_NAME)"), v1alpha1.ReasonInvalidSetting, `invalid value "$(POD_NAME)"`},
		{etcdImage(cluster.OldEtcdImage), v1alpha1.ReasonUnsupportedVersion, "etcd 3.4 is older"},
		{etcdImage(cluster.NextEtcdImage + "-absent"), v1alpha1.ReasonServerDown, "cannot start"},
		{func(s *etcdSpec) {
			s.PodTemplate = &runtime.RawExtension{Raw: []byte(`{"spec": {"containers": [{"name": "sidecar", "image": "lab.test/busybox:1", "command": ["sh", "-c", "sleep 1; exit 1"],
				"securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}]}}`)}
		}, v1alpha1.ReasonServerDown, "Container sidecar"},
	} {
		e.Step(bad.reason, func(*testing.T) {
			e.Lossless(func() {
				e.Edit(bad.edit)
				e.AwaitStall(bad.reason, bad.words)
				putKey(e, "stalled", "and serving")
				e.Edit(func(s *etcdSpec) { s.Config, s.Image, s.PodTemplate = nil, "", nil })
			})
		})
	}
	e.Step("members with no claims roll by joining again", func(*testing.T) {
		asSameMembers(e, func() { e.Change(etcdImage(cluster.NextEtcdImage)) }, e.Member(0), e.Member(1), e.Member(2))
	})
}

func TestSoakEtcdFullDatabase(t *testing.T) {
	e := startEtcd(parallel(t), etcdSpec{Storage: cluster.Disk(medium, ""), Config: map[string]v1alpha1.Setting{"quota-backend-bytes": "16777216"}})
	// A first alarm may be cleared by a defragmentation alone, so the writes go on until that no longer helps.
	fill := func() {
		e.Do(func(ctx context.Context, client *clientv3.Client) error {
			for range 8 {
				_, _ = client.Put(ctx, "large", strings.Repeat("x", 512<<10)) // In the end they fail.
			}
			if got, err := client.Get(ctx, "large"); err != nil || len(got.Kvs) == 0 || got.Kvs[0].Version < 29 {
				return errors.Join(err, errors.New("its history is not yet 90% of the quota"))
			}
			_, err := client.Put(ctx, "small", "")
			return checkDenied(err, "space exceeded")
		})
		e.AwaitStall(v1alpha1.ReasonDatabaseFull, "16Mi", "quota-backend-bytes")
	}
	e.Step("deleting keys makes room", func(t *testing.T) {
		fill()
		onSamePods(e, func() {
			e.Do(func(ctx context.Context, client *clientv3.Client) error {
				deleted, err := client.Delete(ctx, "large")
				if err == nil {
					_, err = client.Compact(ctx, deleted.Header.Revision)
				}
				return err
			})
			e.AwaitHealthy()
		})
		for ordinal, status := range e.Statuses() {
			if status.DbSize > 4<<20 {
				t.Errorf("the database of member %d still has %d bytes", ordinal, status.DbSize)
			}
		}
		e.Lossless(func() {})
	})
	e.Step("so does a higher quota", func(*testing.T) {
		fill()
		e.Edit(func(s *etcdSpec) { s.Config = nil })
		e.AwaitHealthy()
		e.Lossless(func() {})
		expectQuota(e, 120, 160)
	})
}

func TestSoakEtcdCertificates(t *testing.T) {
	e := startEtcd(parallel(t), etcdSpec{Storage: cluster.Disk(small, ""), TLS: &v1alpha1.TLS{Duration: &metav1.Duration{Duration: time.Minute}}})
	e.Step("generated ones are renewed", func(*testing.T) {
		onSamePods(e, func() {
			e.Lossless(func() {
				expiry := e.Login().Certificates[0].Leaf.NotAfter
				for time.Now().Before(expiry.Add(5 * time.Second)) {
					for _, pod := range e.Pods() {
						servedByEtcd(e, pod)
					}
					time.Sleep(time.Second)
				}
			})
		})
		e.Change(func(s *etcdSpec) { s.TLS.Duration = nil })
	})
	e.Step("the user's own take over, with another authority", func(t *testing.T) {
		authority, err := certificate.RenewAuthority(certificate.Bundle{}, "mine", time.Now())
		must.Succeed(t, err)
		names := []string{"etcd." + e.Name + ".svc", "*.etcd-members." + e.Name + ".svc"}
		bundle, err := certificate.Renew(certificate.Bundle{}, authority, names, time.Hour, time.Now())
		must.Succeed(t, err)
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "mine"}}
		workload.PutBundle(secret, bundle)
		e.Add(secret)
		old := e.Login()
		onSamePods(e, func() {
			e.Edit(func(s *etcdSpec) { s.TLS.SecretName = "mine" })
			// Each write has a new client, as one reads its authorities only once.
			cluster.Eventually(t, func() error {
				putKey(e, "meanwhile", "served")
				return e.CheckHealthy()
			})
		})
		e.ExpectKeys()
		if got := workload.BundleOf(cluster.Get[corev1.Secret](e.Namespace, "etcd-client")); !bytes.Equal(got.Authority, bundle.Authority) {
			t.Errorf("clients trust %s", got.Authority)
		}
		for _, pod := range e.Pods() {
			if got := servedByEtcd(e, pod); !slices.Equal(got, names) {
				t.Errorf("pod %s has a certificate for %v", pod.Name, got)
			}
			old.RootCAs = e.Login().RootCAs
			if err := handshake(pod, old); err == nil {
				t.Errorf("pod %s still accepts a client of the old authority", pod.Name)
			}
		}
	})
}

// handshake uses a version of TLS in which a server refuses a client's certificate before it ends.
func handshake(pod corev1.Pod, login *tls.Config) error {
	login.MaxVersion = tls.VersionTLS12
	connection, err := tls.Dial("tcp", net.JoinHostPort(pod.Status.PodIP, "2379"), login)
	if err != nil {
		return err
	}
	return connection.Close()
}

// servedByEtcd requires that a new client gets in, and returns the names in the server's certificate.
func servedByEtcd(e *cluster.Etcd, pod corev1.Pod) (names []string) {
	e.T.Helper()
	login := e.Login()
	login.VerifyConnection = func(state tls.ConnectionState) error {
		names = state.PeerCertificates[0].DNSNames
		return nil
	}
	must.Succeed(e.T, handshake(pod, login))
	return names
}

func TestSoakEtcdEveryClaimIsDestroyed(t *testing.T) {
	e := applyEtcdExample(parallel(t), "backup", "ledger")
	backUp := func(job string) v1alpha1.EtcdSnapshot {
		e.AwaitHealthy()
		cluster.Run(e.T, "kubectl", "-n", e.Name, "create", "job", "--from=cronjob/ledger-backup", job)
		return e.AwaitSnapshot()
	}
	e.Edit(func(s *etcdSpec) { s.Backup.Schedule, s.Backup.Keep = "@yearly", 1 })
	e.Lossless(func() {})
	first := backUp("first")
	e.Lossless(func() {})
	backUp("second")
	id := e.Object().Status.ClusterID
	e.Step("nothing starts anew", func(t *testing.T) {
		e.Destroy(e.Member(0), e.Member(1), e.Member(2))
		expectNoEtcd(e, v1alpha1.ReasonQuorumLost, "spec.restore")
		cluster.Run(t, "kubectl", "-n", e.Name, "create", "job", "--from=cronjob/ledger-backup", "hopeless")
		cluster.Eventually(t, func() error {
			return e.CheckState(v1alpha1.ConditionBackedUp, v1alpha1.ReasonBackupFailed, "no quorum")
		})
	})
	e.Step("an old snapshot has been pruned", func(*testing.T) {
		e.Edit(func(s *etcdSpec) { s.Restore = &v1alpha1.EtcdRestore{ClaimName: "snapshots", Snapshot: first.Snapshot} })
		e.AwaitStall(v1alpha1.ReasonRestoreFailed, "has no snapshot "+first.Snapshot, e.Object().Status.Backup.Snapshot)
	})
	e.Step("the latest brings the keys back", func(t *testing.T) {
		e.Edit(func(s *etcdSpec) { s.Restore.Snapshot = "" })
		e.AwaitHealthy()
		e.ExpectKeys()
		if now := e.Object().Status.ClusterID; now == id || !strings.Contains(backUp("third").Snapshot, now) {
			t.Errorf("the cluster is %s and was %s, and its latest snapshot is %+v", now, id, e.Object().Status.Backup)
		}
	})
}

// It runs alone, as it kills the operator.
func TestSoakEtcdOperatorIsKilledThroughout(t *testing.T) {
	e := cluster.NewNamespace(t).Etcd("etcd")
	killed := func(do func()) func() {
		return func() {
			do()
			for range 2 {
				cluster.AwaitOperator(e.T)
				cluster.Eventually(e.T, func() error {
					if cluster.Leader(e.T) == "" {
						return errors.New("no replica of the operator leads")
					}
					return nil
				})
				cluster.KillLeader(e.T)
			}
		}
	}
	edit := func(change func(*etcdSpec)) func() { return killed(func() { e.Edit(change) }) }
	killed(func() { e.Declare(etcdSpec{Storage: cluster.Disk(small, "")}) })()
	e.AwaitHealthy()
	asSameMembers(e, func() {
		for _, change := range []func(*etcdSpec){etcdMembers(5), etcdMembers(3), etcdImage(cluster.NextEtcdImage), etcdSize(medium)} {
			e.Lossless(edit(change))
		}
		e.Lossless(killed(func() { e.Lose(e.Member(1)) }))
	}, e.Member(1))
	e.Step("all pods restart with no operator", func(t *testing.T) {
		cluster.WithoutOperator(t, func() {
			e.DeletePods()
			cluster.Eventually(t, func() error { return e.CheckReady(e.Member(0), e.Member(1), e.Member(2)) })
			e.ExpectKeys()
		})
	})
}
