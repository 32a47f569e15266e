package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

// addStampedVolume makes one that a change has once been allowed to write, and that is now reserved for a claim.
func (s tenancy) addStampedVolume(change *v1alpha1.VolumeChange, claim corev1.ObjectReference) *corev1.PersistentVolume {
	s.Helper()
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: claim.Namespace, Annotations: map[string]string{v1alpha1.StampAnnotation: string(change.UID)}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: kube.Sized("1Gi"), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, ClaimRef: &claim,
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "driver.test", VolumeHandle: "1"}},
		},
	}
	must.Succeed(s, admin.Create(s.Context(), volume))
	return volume
}

// addOwnerlessMove returns a change of the tenant's own making, once the manager has cancelled it for want of a policy.
func (s tenancy) addOwnerlessMove() *v1alpha1.VolumeChange {
	s.Helper()
	change := &v1alpha1.VolumeChange{ObjectMeta: metav1.ObjectMeta{Name: firstChange}, Spec: v1alpha1.VolumeChangeSpec{
		StatefulSet: db, Pod: "db-0", Operation: v1alpha1.OperationMove, Expansion: v1alpha1.ExpansionOffline,
		Moves: []v1alpha1.ClaimMove{{Volume: "data", UID: "gone", Size: resource.MustParse("1Gi")}},
	}}
	s.add(change)
	return s.awaitStep(change.Name, v1alpha1.StepCancelled)
}

// revive has the manager take a change up again, at a status of the tenant's choice.
func (s tenancy) revive(change *v1alpha1.VolumeChange, status v1alpha1.VolumeChangeStatus) {
	s.Helper()
	thaw := s.freezeManager()
	must.Succeed(s, edit(s.scene, s.tenant, change, func(change *v1alpha1.VolumeChange) { change.Finalizers = []string{v1alpha1.MoveFinalizer} }))
	forgeStatus(s, change, func(change *v1alpha1.VolumeChange) { change.Status = status })
	thaw()
}

// A tenant can keep a stamp on a volume, give the volume up, and wait until an administrator has passed it on.
func TestTenantsStampEndsWhenItsVolumeGoesToANeighbour(t *testing.T) {
	t.Parallel()
	for _, step := range []v1alpha1.Step{v1alpha1.StepFailed, v1alpha1.StepSwapping} {
		t.Run(string(step), func(t *testing.T) {
			s := newTenancy(t)
			change := s.addOwnerlessMove()
			volume := s.addStampedVolume(change, corev1.ObjectReference{Namespace: s.neighbour.namespace, Name: "data-db-0", UID: "theirs"})

			s.revive(change, v1alpha1.VolumeChangeStatus{Step: step, Committed: step == v1alpha1.StepSwapping, Moves: []v1alpha1.MoveStatus{
				{Volume: "data", OldVolume: volume.Name, NewVolume: volume.Name, Successor: "{}"},
			}})

			must.Await(s, "the change to end", func() (bool, any) {
				now := get[v1alpha1.VolumeChange](s.scene, change.Name)
				var after corev1.PersistentVolume
				if must.Succeed(s, admin.Get(t.Context(), client.ObjectKeyFromObject(volume), &after)); after.ResourceVersion != volume.ResourceVersion {
					t.Fatalf("The volume was written. It has %v and %v.", after.Annotations, after.Spec.ClaimRef)
				}
				return len(now.Finalizers) == 0, now.Status
			})
		})
	}
}

func TestTenantsSuccessorIsOnlyEverItsOwnClaim(t *testing.T) {
	t.Parallel()
	for size, made := range map[string]bool{"1Gi": true, "1e999": false} {
		t.Run(size, func(t *testing.T) {
			s := newTenancy(t)
			change := s.addOwnerlessMove()
			volume := s.addStampedVolume(change, corev1.ObjectReference{Namespace: s.namespace, Name: "data-db-0"})
			successor := claimTemplate("theirs", size)
			successor.Namespace, successor.Spec.VolumeName = s.neighbour.namespace, "theirs"
			text, err := json.Marshal(successor)
			must.Succeed(s, err)

			s.revive(change, v1alpha1.VolumeChangeStatus{Step: v1alpha1.StepSwapping, Committed: true, Moves: []v1alpha1.MoveStatus{
				{Volume: "data", NewVolume: volume.Name, Successor: string(text)},
			}})

			must.Await(s, "a claim or a failure", func() (bool, any) {
				status := get[v1alpha1.VolumeChange](s.scene, change.Name).Status
				return status.Step == v1alpha1.StepFailed || len(s.claims()) > 0, status
			})
			if claim := find[corev1.PersistentVolumeClaim](s.scene, "data-db-0"); (claim != nil) != made || (made && claim.Spec.VolumeName != volume.Name) {
				t.Errorf("The claim is %v.", claim)
			}
		})
	}
}

func TestTenantsNamesMeanNothingInAnotherNamespace(t *testing.T) {
	s := newTenancy(t)
	s.neighbour.create(statefulSet().Build())
	s.neighbour.create(new(claimTemplate("data-db-0", "1Gi")))
	s.neighbour.addSecret("app", "password", "theirs")
	s.neighbour.addCertificate("certificate", "ledger")
	for _, namespace := range []string{s.neighbour.namespace, operatorNamespace} {
		if err := s.tenant.List(t.Context(), &corev1.SecretList{}, client.InNamespace(namespace)); !apierrors.IsForbidden(err) {
			t.Fatalf("The tenant's own look into %s gives %v.", namespace, err)
		}
	}
	planted := statefulSet().Named("planted").Build()
	planted.Namespace = s.neighbour.namespace
	set, err := json.Marshal(planted)
	must.Succeed(s, err)
	s.add(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "recreate-1", Labels: map[string]string{v1alpha1.RoleLabel: "recreate-journal", "stowage.dev/namespace": planted.Namespace}},
		Data:       map[string][]byte{"journal.json": fmt.Appendf(nil, `{"version": 1, "step": "Deleted", "policy": {"name": "db"}, "set": %s}`, set)},
	})

	theirs := &v1alpha1.TLS{SecretName: "certificate"}
	byName, byLabel, byClaim := policy().Build(), policy().Named("sets").Selecting("app", metav1.LabelSelectorOpExists).Build(), policy().Named("claims").Build()
	byClaim.Spec.Target = v1alpha1.Target{ClaimSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: "none", Operator: metav1.LabelSelectorOpDoesNotExist},
	}}}
	valkey := oneServer(v1alpha1.ValkeyClusterSpec{Users: appUser(), TLS: theirs})
	etcd := oneMember(v1alpha1.EtcdClusterSpec{
		TLS: theirs, Backup: &v1alpha1.EtcdBackup{Schedule: "@daily", ClaimName: "data-db-0"}, Restore: &v1alpha1.EtcdRestore{ClaimName: "data-db-0"},
	})
	s.add(byName, byLabel, byClaim, valkey, etcd)
	vault := s.addOneNode(v1alpha1.VaultServiceSpec{TLS: theirs, Unseal: &v1alpha1.VaultUnseal{SecretName: "app"}})

	for _, policy := range []*v1alpha1.VolumePolicy{byName, byLabel, byClaim} {
		s.awaitSaid(policy, &policy.Status.Conditions, v1alpha1.ReasonTargetNotFound)
	}
	s.awaitSaid(valkey, &valkey.Status.Conditions, v1alpha1.ReasonInvalidSecret, "Secret app does not exist")
	s.awaitSaid(etcd, &etcd.Status.Conditions, v1alpha1.ReasonInvalidSecret, "Secret certificate does not exist")
	s.awaitSaid(vault, &vault.Status.Conditions, v1alpha1.ReasonInvalidSecret, "Secret certificate does not exist")
}

// Every key of Stowage's, as an annotation and as a label, gets each of these values.
func TestTenantsMetadataLeadsNowhere(t *testing.T) {
	t.Parallel()
	keys := metadataKeys(t)
	for name, value := range map[string]string{
		"the neighbour":     "NEIGHBOUR",
		"a path":            "../../NEIGHBOUR/volumechanges/db-0-1",
		"a change":          firstChange,
		"a huge size":       `{"size": "1e999", "bytes": 1}`,
		"brackets unclosed": strings.Repeat("[", 4000),
	} {
		t.Run(name, func(t *testing.T) {
			s := newTenancy(t)
			value := strings.ReplaceAll(value, "NEIGHBOUR", s.neighbour.namespace)
			growing := policy().Volume("data")
			growing.volume().AutoGrow = &v1alpha1.AutoGrow{Limit: resource.MustParse("1Ti")}
			s.start(statefulSet(), growing)
			forge := func(object client.Object) {
				must.Succeed(s, edit(s.scene, s.tenant, object, func(object client.Object) { forgeMetadata(object, keys, value) }))
			}

			forge(s.pod())
			forge(s.policy())
			forge(s.claim("data-db-0"))
			// The capacity shows that the manager has seen the claim as it is now.
			editStatus(s.scene, s.claim("data-db-0"), func(claim *corev1.PersistentVolumeClaim) { claim.Status.Capacity = kube.Sized("2Gi") })
			must.Await(s, "the claim's row", func() (bool, any) {
				rows := s.policy().Status.Claims
				return len(rows) == 1 && rows[0].Capacity.String() == "2Gi", rows
			})
			if row := s.policy().Status.Claims[0]; row.State != v1alpha1.ClaimSatisfied {
				t.Errorf("The claim has become %+v.", row)
			}
			forge(s.set())
			s.awaitStall(v1alpha1.ReasonInvalidWish, v1alpha1.PendingEditAnnotation)
			s.wantNoWritesTo("statefulsets", "persistentvolumeclaims", "volumechanges")
		})
	}
}

// metadataKeys finds them in the API's source, so that a new one is tried too.
func metadataKeys(t *testing.T) (keys []string) {
	t.Helper()
	files, _ := filepath.Glob("../../api/v1alpha1/*.go")
	for _, file := range files {
		code, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		keys = append(keys, regexp.MustCompile(`stowage\.dev/[-a-z]+`).FindAllString(string(code), -1)...)
	}
	for i, key := range keys {
		if strings.HasSuffix(key, "-") {
			keys[i] += "data" // It is the start of a key for each volume.
		}
	}
	if !slices.Contains(keys, v1alpha1.StampAnnotation) {
		t.Fatalf("Found only the keys %v.", keys)
	}
	return keys
}

func forgeMetadata(object client.Object, keys []string, value string) {
	annotations, labels := map[string]string{}, object.GetLabels()
	if labels == nil {
		labels = map[string]string{}
	}
	for _, key := range keys {
		if annotations[key] = value; len(validation.IsValidLabelValue(value)) == 0 {
			labels[key] = value
		}
	}
	object.SetAnnotations(annotations)
	object.SetLabels(labels)
	object.SetFinalizers(append(object.GetFinalizers(), v1alpha1.HoldFinalizer, v1alpha1.MoveFinalizer))
	object.SetOwnerReferences(append(object.GetOwnerReferences(), metav1.OwnerReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: "VolumePolicy", Name: value, UID: "theirs",
	}))
}

func TestTenantsSizeBeyondAnyVolumeIsNotComputedWith(t *testing.T) {
	s := newTenancy(t)
	claim := claimTemplate("data-other-0", "1e999")
	claim.Labels = map[string]string{"app": "other"}
	ofTemplate, ofClaim, ofSelected := policy().Build(), policy().Named("other").Targeting("other").Build(), policy().Named("selected").Build()
	ofSelected.Spec.Target = v1alpha1.Target{ClaimSelector: &metav1.LabelSelector{MatchLabels: claim.Labels}}
	s.add(statefulSet().Size("1e999").Build(), statefulSet().Named("other").Build(), &claim, ofTemplate, ofClaim, ofSelected)
	for policy, culprit := range map[*v1alpha1.VolumePolicy]string{ofTemplate: "Template data", ofClaim: claim.Name, ofSelected: claim.Name} {
		s.awaitSaid(policy, &policy.Status.Conditions, v1alpha1.ReasonInvalidSpec, culprit, "out of range")
	}
}

func TestTenantsMoverPassesAdmissionOrNeverRuns(t *testing.T) {
	s := newTenancy(t)
	s.run(statefulSet())
	s.enforceRestricted()
	s.awaitRefusal("violates PodSecurity")
	shrinking := policy().Volume("data").Size("512Mi").Build()
	shrinking.Spec.Allow, shrinking.Spec.Mover.SecurityContext = v1alpha1.AllowShrink, &corev1.PodSecurityContext{RunAsUser: new(int64(0))}

	s.add(shrinking)
	s.awaitStall(v1alpha1.ReasonRequestRefused, "violates PodSecurity", "mover")

	full := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "team"}, Spec: corev1.ResourceQuotaSpec{Hard: full}}
	s.create(quota)
	editStatus(s.scene, quota, func(quota *corev1.ResourceQuota) { quota.Status = corev1.ResourceQuotaStatus{Hard: full, Used: full} })
	harmless := &corev1.PodSecurityContext{
		RunAsUser: new(int64(1001)), RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	s.awaitRefusal("exceeded quota", func(pod *corev1.PodSpec) {
		pod.SecurityContext, pod.Containers[0].SecurityContext = harmless, &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		}
	})

	must.Succeed(s, edit(s.scene, s.tenant, shrinking, func(policy *v1alpha1.VolumePolicy) { policy.Spec.Mover.SecurityContext = harmless }))
	s.awaitStall(v1alpha1.ReasonQuotaExceeded, "exceeded quota", "mover")
	s.wantWorkloadUntouched()
}

// Kubernetes' own controllers make a workload's pods, as they would from the tenant's own StatefulSet.
func TestTenantsWorkloadGetsNoPodFromTheOperator(t *testing.T) {
	s := newTenancy(t)
	s.enforceRestricted()
	s.awaitRefusal("violates PodSecurity")
	onHost := v1alpha1.PodOptions{PodTemplate: &runtime.RawExtension{Raw: fmt.Appendf(nil,
		`{"metadata": {"namespace": %q}, "spec": {"hostNetwork": true, "volumes": [{"name": "root", "hostPath": {"path": "/"}}]}}`, s.neighbour.namespace)}}
	valkey, etcd := oneServer(v1alpha1.ValkeyClusterSpec{ValkeyServer: v1alpha1.ValkeyServer{PodOptions: onHost}}), oneMember(v1alpha1.EtcdClusterSpec{PodOptions: onHost})

	s.add(valkey, etcd)
	vault := s.addOneNode(v1alpha1.VaultServiceSpec{PodOptions: onHost})

	s.awaitSaid(valkey, &valkey.Status.Conditions, v1alpha1.ReasonRequestRefused, "violates PodSecurity")
	s.awaitSaid(etcd, &etcd.Status.Conditions, v1alpha1.ReasonRequestRefused, "violates PodSecurity")
	s.awaitSaid(vault, &vault.Status.Conditions, v1alpha1.ReasonRequestRefused, "violates PodSecurity")
	s.wantNoWritesTo("pods")
}
