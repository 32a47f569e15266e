//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

func storage(size, class string, allow v1alpha1.Allow) func(*valkeySpec) {
	return func(s *valkeySpec) {
		s.Storage = cluster.Disk(size, class)
		s.Storage.Allow = allow
	}
}

func TestValkeyOfflineChangesStopReplicasFirst(t *testing.T) {
	v := startValkey(parallel(t), storage(small, "offline", v1alpha1.AllowRestart))
	v.Step("growth", func(*testing.T) { changeOffline(v, storage(medium, "offline", v1alpha1.AllowRestart)) })
	v.Step("a lower size and another class are refused", func(*testing.T) {
		expectRefused(v, storage(small, "offline", v1alpha1.AllowMove), "allow: Shrink")
		expectRefused(v, storage(medium, "online", v1alpha1.AllowRestart), "allow: Move")
	})
	v.Step("until they are allowed", func(*testing.T) {
		changeOffline(v, storage(small, "online", v1alpha1.AllowShrink))
		expectDisks(v, small, "online")
	})
}

// changeOffline requires of one shard that its replica stops, and then its primary, which has handed over.
func changeOffline(v *cluster.Valkey, edit func(*valkeySpec)) {
	v.T.Helper()
	primary, replica := v.Shard(0)
	var earlier []string
	for _, stop := range v.Stops() {
		earlier = append(earlier, stop.Pod)
	}
	v.Change(edit)
	v.ExpectStops(append(earlier, replica.Pod.Name, primary.Pod.Name)...)
	v.ExpectMostDown(1)
	if now, _ := v.Shard(0); now.ID != replica.ID {
		v.T.Fatalf("pod %s did not hand over", primary.Pod.Name)
	}
}

func expectDisks(v *cluster.Valkey, size, class string) {
	v.T.Helper()
	for _, server := range v.Servers() {
		name := "data-" + server.Pod.Name
		must.Succeed(v.T, v.CheckCapacity(size, name))
		if got := *cluster.Get[corev1.PersistentVolumeClaim](v.Namespace, name).Spec.StorageClassName; got != class {
			v.T.Fatalf("claim %s has the class %s, want %s", name, got, class)
		}
	}
}

func TestValkeyOnVolumesMadeByHand(t *testing.T) {
	n := parallel(t)
	// The decoy is the best fit for either claim, so it is chosen if a selector is lost.
	defer n.Remove(cluster.Get[corev1.PersistentVolume](n, n.MakeVolume(small, map[string]string{"for": "nobody"})))
	volumes := map[string]string{}
	selecting := func(template string) *v1alpha1.Storage {
		labels := map[string]string{"for": n.Name[len(n.Name)-5:] + "-" + template}
		volumes[template] = n.MakeVolume(medium, labels)
		disk := cluster.Disk(small, "")
		disk.StorageClassName = new("")
		disk.ClaimTemplate.Metadata.Labels = map[string]string{"team": "shop"}
		disk.ClaimTemplate.Spec.Selector = &metav1.LabelSelector{MatchLabels: labels}
		return disk
	}

	v := startValkey(n, replicas(0), withShell("data", "nodeconf"), func(s *valkeySpec) {
		s.Storage, s.NodeConfStorage = selecting("data"), selecting("nodeconf")
	})

	expectLayout(v)
	server, _ := v.Shard(0)
	for template, want := range volumes {
		claim := cluster.Get[corev1.PersistentVolumeClaim](n, template+"-"+server.Pod.Name)
		if claim.Spec.VolumeName != want || claim.Labels["team"] != "shop" {
			t.Errorf("claim %s has the volume %s and the labels %v, want %s and team=shop", claim.Name, claim.Spec.VolumeName, claim.Labels, want)
		}
	}
	expectFolders(v, "data", "db/")
	expectFolders(v, "nodeconf", "cluster/")
	deleteAllPods(v)
}

func TestValkeyOnStorageThatIgnoresFSGroup(t *testing.T) {
	n := parallel(t)
	cluster.Edit(n, n.Name, func(namespace *corev1.Namespace) { namespace.Labels["pod-security.kubernetes.io/enforce"] = "baseline" })
	with, without := n.Valkey("with"), n.Valkey("without")
	alone := []func(*valkeySpec){replicas(0), storage(small, "no-fsgroup", v1alpha1.AllowRestart)}
	without.Declare(valkeyOf(alone...))
	with.Declare(valkeyOf(append(alone, func(s *valkeySpec) { s.VolumePermissions = true })...))

	n.Step("a server cannot write there by itself", func(t *testing.T) {
		cluster.Eventually(t, func() error {
			logs, err := n.Kubectl("", "logs", "--selector", v1alpha1.ClusterLabel+"=without", "--all-containers", "--ignore-errors")
			if !strings.Contains(strings.ToLower(logs), "permission denied") {
				return errors.Join(err, fmt.Errorf("the log is:\n%s", logs))
			}
			return nil
		})
		n.Remove(without.Object())
	})
	n.Step("volumePermissions gives it the volume, with one capability", func(t *testing.T) {
		with.AwaitApplied()
		with.Keep(500, 0)
		containers := with.Pods()[0].Spec.InitContainers
		i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == "volume-permissions" })
		if i < 0 {
			t.Fatal("there is no such init container")
		}
		expectConfined(t, containers[i], "CHOWN")
	})
	// The second start meets folders that root does not own.
	deleteAllPods(with)
}

func TestValkeyFullDisk(t *testing.T) {
	v := startValkey(parallel(t), persistent, replicas(0), withShell("data"))
	server, _ := v.Shard(0)
	pod, process := server.Pod.Name, v.Processes()[server.Pod.Name]

	v.Lossless(v.Endpoint(), func() {
		inShell(v, pod, "fallocate -l $(($(stat -f -c '%a * %S' /mnt/data) - 4194304)) /mnt/data/ballast")
		cluster.Promptly(t, func() error {
			_, err := v.Endpoint().Ask(server.IP, "SET", "ballast", strings.Repeat("x", 1<<20))
			if err == nil || !strings.Contains(err.Error(), "MISCONF") {
				return errors.Join(err, errors.New("the server does not refuse writes"))
			}
			return nil
		})
		v.AwaitStall(v1alpha1.ReasonDiskFull, "data-"+pod)
		cluster.Consistently(t, func() error { return v.CheckState(v1alpha1.ConditionStalled, v1alpha1.ReasonDiskFull) })

		v.Edit(func(s *valkeySpec) {
			s.Storage.AutoGrow = &v1alpha1.AutoGrow{Step: "100%", Limit: resource.MustParse(large), LookAhead: new(false)}
		})

		v.AwaitHealthy()
	})

	must.Succeed(t, v.CheckCapacity(medium, "data-"+pod))
	if v.Processes()[pod] != process {
		t.Error("the server has restarted")
	}
}
