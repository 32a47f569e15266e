//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"maps"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

const noProvisioner = "kubernetes.io/no-provisioner"

// ownClass makes a StorageClass with the namespace's name, so that no other test's claim binds its volumes.
func ownClass(n *cluster.Namespace, provisioner string, binding storagev1.VolumeBindingMode) {
	n.T.Helper()
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: n.Name}, Provisioner: provisioner, VolumeBindingMode: &binding}
	n.Add(class)
	n.T.Cleanup(func() { must.Succeed(n.T, n.Delete(context.Background(), class)) })
}

// handMade makes an empty volume of the namespace's own class.
func handMade(n *cluster.Namespace, size, purpose string) string {
	n.T.Helper()
	name := n.MakeVolume(size, map[string]string{"for": purpose})
	cluster.Edit(n, name, func(volume *corev1.PersistentVolume) { volume.Spec.StorageClassName = n.Name })
	return name
}

func selecting(set *appsv1.StatefulSet, purpose string) *appsv1.StatefulSet {
	set.Spec.VolumeClaimTemplates[0].Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"for": purpose}}
	return set
}

// ledger is another application's volume, which is Available, has its files, and is deleted with its next claim.
type ledger struct {
	*cluster.Namespace
	found *corev1.PersistentVolume
	set   *appsv1.StatefulSet
	files string
}

const listFiles = "cd /mnt/data; stat -c '%n %u %g %a %s %Y' . *; sha256sum *"

func leaveLedger(owner *cluster.Namespace, size string) *ledger {
	owner.T.Helper()
	l := &ledger{Namespace: cluster.NewNamespace(owner.T), set: selecting(cluster.Set("ledger", 1, cluster.Template("data", size, owner.Name)), "ledger")}
	name := handMade(owner, size, "ledger")
	security := l.set.Spec.Template.Spec.SecurityContext
	security.RunAsUser, security.FSGroup = new(int64(2002)), new(int64(2002))
	l.Start(l.set.DeepCopy())
	l.files = l.Shell("ledger-0", listFiles)

	cluster.Edit(l.Namespace, name, func(v *corev1.PersistentVolume) {
		v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	})
	_, err := l.Kubectl("", "delete", "statefulset/ledger", "pvc/data-ledger-0")
	must.Succeed(l.T, err)
	cluster.Edit(l.Namespace, name, func(v *corev1.PersistentVolume) { v.Spec.ClaimRef, v.Annotations = nil, nil })
	l.awaitAvailable(name)
	cluster.Edit(l.Namespace, name, func(v *corev1.PersistentVolume) {
		v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
		v.Annotations = map[string]string{"pv.kubernetes.io/provisioned-by": "online.lab.test"}
	})
	l.found = cluster.Get[corev1.PersistentVolume](l.Namespace, name)
	return l
}

func (l *ledger) awaitAvailable(name string) *corev1.PersistentVolume {
	l.T.Helper()
	var volume *corev1.PersistentVolume
	cluster.Eventually(l.T, func() error {
		if volume = cluster.Get[corev1.PersistentVolume](l.Namespace, name); volume.Status.Phase != corev1.VolumeAvailable || volume.Spec.ClaimRef != nil {
			return fmt.Errorf("the ledger's volume is %s, for %v", volume.Status.Phase, volume.Spec.ClaimRef)
		}
		return nil
	})
	return volume
}

// expectAsFound reads the files with no fsGroup, which would put their group right again.
func (l *ledger) expectAsFound() {
	l.T.Helper()
	volume := l.awaitAvailable(l.found.Name)
	if !maps.Equal(volume.Annotations, l.found.Annotations) || volume.Spec.PersistentVolumeReclaimPolicy != l.found.Spec.PersistentVolumeReclaimPolicy {
		l.T.Errorf("the ledger's volume is now %v", volume)
	}
	l.set.Spec.Template.Spec.SecurityContext.FSGroup = nil
	l.Add(l.set)
	l.AwaitPods("ledger-0")
	if files := l.Shell("ledger-0", listFiles); files != l.files {
		l.T.Errorf("the ledger has\n%s\nand had\n%s", files, l.files)
	}
}

func TestMoveTakesOnlyAVolumeThatTheTemplateSelects(t *testing.T) {
	n := parallel(t)
	ownClass(n, noProvisioner, storagev1.VolumeBindingImmediate)
	handMade(n, small, "db")
	manage(n, selecting(database(1, n.Name), "db"), v1alpha1.AllowMove)
	spare, other := handMade(n, large, "db"), leaveLedger(n, medium)

	n.Resize("db", medium)

	n.AwaitStep("db-0", v1alpha1.StepSucceeded)
	if got := n.VolumeOf("data-db-0"); got != spare {
		t.Fatalf("the claim has volume %s, want the spare %s", got, spare)
	}
	n.ExpectData("db-0")
	if now := cluster.Get[corev1.PersistentVolume](n, other.found.Name); now.ResourceVersion != other.found.ResourceVersion {
		t.Errorf("the ledger's volume was written: %v", now)
	}
}

func TestVolumeThatHoldsDataIsHandedBack(t *testing.T) {
	sideBySide(t)
	for name, c := range map[string]struct {
		provisioner string
		binding     storagev1.VolumeBindingMode
		volume      v1alpha1.Volume
	}{
		"in a move": {"online.lab.test", storagev1.VolumeBindingImmediate, v1alpha1.Volume{Name: "data"}},
		"in a fill": {noProvisioner, storagev1.VolumeBindingWaitForFirstConsumer, v1alpha1.Volume{Name: "all", From: []v1alpha1.Source{{Volume: "data"}}}},
	} {
		t.Run(name, func(t *testing.T) {
			n := parallel(t)
			ownClass(n, c.provisioner, c.binding)
			manage(n, database(1, "online"), v1alpha1.AllowMove)
			other := leaveLedger(n, medium)

			c.volume.StorageClassName = &n.Name
			editPolicy(n, func(spec *v1alpha1.VolumePolicySpec) { spec.Volumes = []v1alpha1.Volume{c.volume} })

			awaitStallWhileServing(n, v1alpha1.ReasonDestinationNotEmpty, other.found.Name, `"seed"`)
			other.expectAsFound()
			n.ExpectData("db-0")
			n.ExpectStops()
		})
	}
}
