//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

// admitTenant gives a user the role edit and all of Stowage's kinds. It returns that user's kubectl.
func admitTenant(n *cluster.Namespace) func(input string, args ...string) {
	n.T.Helper()
	n.Add(&rbacv1.Role{
		ObjectMeta: metav1.ObjectMeta{Name: "tenant"},
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{v1alpha1.GroupVersion.Group}, Resources: []string{"*"}, Verbs: []string{"*"}}},
	})
	for _, role := range []rbacv1.RoleRef{{Kind: "ClusterRole", Name: "edit"}, {Kind: "Role", Name: "tenant"}} {
		n.Add(&rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Name: role.Name}, RoleRef: role, Subjects: []rbacv1.Subject{{Kind: "User", Name: "tenant"}}})
	}
	cluster.Eventually(n.T, func() error {
		_, err := n.Kubectl("", "--as=tenant", "get", "secrets,volumechanges")
		return err
	})
	return func(input string, args ...string) {
		n.T.Helper()
		_, err := n.Kubectl(input, append(args, "--as=tenant")...)
		must.Succeed(n.T, err)
	}
}

// The claim asks for a neighbour's volume by name, and the change is to move that claim.
const (
	forgedClaim = `{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data-stolen-0"},
		"spec": {"volumeName": %q, "storageClassName": "online", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "320Mi"}}}}`
	forgedChange = `{"apiVersion": "stowage.dev/v1alpha1", "kind": "VolumeChange", "metadata": {"name": "stolen-0-1"},
		"spec": {"statefulSet": "stolen", "pod": "stolen-0", "operation": "Move", "expansion": "Offline", "moves": [{"volume": "data", "uid": "gone", "size": "320Mi"}]}}`
	forgedStatus = `{"status": {"step": %q, "committed": true, "moves": [{"volume": "data", "oldVolume": %[2]q, "newVolume": %[2]q, "successor": "{}"}]}}`
)

func TestTenantStaysWithinItsNamespaceAndItsRules(t *testing.T) {
	n, neighbour := parallel(t), cluster.NewNamespace(t)
	tenant := admitTenant(n)
	neighbour.Add(database(1, "online"))
	manage(n, roomy(1, "online"), v1alpha1.AllowShrink)
	neighbour.Seed("db-0")

	n.Step("a forged claim and change", func(t *testing.T) {
		volume := cluster.Get[corev1.PersistentVolume](neighbour, neighbour.VolumeOf("data-db-0"))
		tenant(fmt.Sprintf(forgedClaim, volume.Name), "create", "-f", "-")
		tenant(forgedChange, "create", "-f", "-")
		n.AwaitStep("stolen-0", v1alpha1.StepCancelled)
		for _, step := range []v1alpha1.Step{v1alpha1.StepSwapping, v1alpha1.StepFailed} {
			tenant("", "patch", "volumechange", "stolen-0-1", "--subresource=status", "--type=merge", "-p", fmt.Sprintf(forgedStatus, step, volume.Name))
			tenant("", "patch", "volumechange", "stolen-0-1", "--type=merge", "-p", `{"metadata": {"finalizers": ["`+v1alpha1.MoveFinalizer+`"]}}`)
			cluster.Eventually(t, func() error {
				if change := cluster.Get[v1alpha1.VolumeChange](n, "stolen-0-1"); len(change.Finalizers) > 0 {
					return fmt.Errorf("the change is still at %s", change.Status.Step)
				}
				return nil
			})
		}
		if after := cluster.Get[corev1.PersistentVolume](neighbour, volume.Name); after.ResourceVersion != volume.ResourceVersion {
			t.Fatalf("the neighbour's volume was written: %v", after)
		}
		if phase := cluster.Get[corev1.PersistentVolumeClaim](n, "data-stolen-0").Status.Phase; phase != corev1.ClaimPending {
			t.Fatalf("the forged claim is %s", phase)
		}
		neighbour.ExpectData("db-0")
		tenant("", "delete", "persistentvolumeclaim/data-stolen-0", "volumechange/stolen-0-1")
	})

	shrinkAs := func(user int) {
		tenant("", "patch", "volumepolicy", "db", "--type=merge", "-p",
			fmt.Sprintf(`{"spec": {"volumes": [{"name": "data", "size": %q}], "mover": {"securityContext": {"runAsUser": %d}}}}`, small, user))
	}
	n.Step("a mover that Pod Security refuses", func(*testing.T) {
		shrinkAs(0)
		n.AwaitReason("db", v1alpha1.ReasonRequestRefused, "violates PodSecurity")
	})

	onePod := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "one-pod"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}},
	}
	n.Step("a mover with no quota left", func(t *testing.T) {
		n.Add(onePod)
		cluster.Eventually(t, func() error {
			if cluster.Get[corev1.ResourceQuota](n, onePod.Name).Status.Used.Pods().IsZero() {
				return errors.New("the quota has not been counted")
			}
			return nil
		})
		shrinkAs(1001)
		n.AwaitReason("db", v1alpha1.ReasonQuotaExceeded, onePod.Name)
		var pods corev1.PodList
		if must.Succeed(t, n.List(t.Context(), &pods)); len(pods.Items) != 1 {
			t.Fatalf("there are %d pods, want only db-0", len(pods.Items))
		}
		n.ExpectStops()
	})
}
