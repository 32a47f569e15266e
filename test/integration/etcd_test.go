package integration

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/certificate"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/test/must"
)

// addEtcd deletes the cluster at the end, which stops the manager's polling of one that can never be Ready.
func (s scene) addEtcd(spec v1alpha1.EtcdClusterSpec) {
	s.Helper()
	cluster := &v1alpha1.EtcdCluster{ObjectMeta: metav1.ObjectMeta{Name: db}, Spec: spec}
	s.create(cluster)
	s.Cleanup(func() { must.Succeed(s, admin.Delete(context.Background(), cluster)) })
}

func (s scene) editEtcd(change func(*v1alpha1.EtcdClusterSpec)) {
	s.Helper()
	must.Succeed(s, edit(s, admin, get[v1alpha1.EtcdCluster](s, db), func(cluster *v1alpha1.EtcdCluster) { change(&cluster.Spec) }))
}

func (s scene) awaitEtcd(condition, reason string, words ...string) {
	s.Helper()
	must.Await(s, fmt.Sprintf("%s to say %s %q", condition, reason, words), func() (bool, any) {
		cluster := get[v1alpha1.EtcdCluster](s, db)
		c := meta.FindStatusCondition(cluster.Status.Conditions, condition)
		return c != nil && c.ObservedGeneration == cluster.Generation && c.Reason == reason && containsAll(c.Message, words...), cluster.Status
	})
}

func (s scene) awaitEtcdPods() {
	s.Helper()
	s.awaitEtcd(v1alpha1.ConditionReady, v1alpha1.ReasonProgressing, "Waiting for pod db-0")
}

func TestEtcdGivesRestrictedPodsAndThenNoWrites(t *testing.T) {
	s := newScene(t)
	s.enforceRestricted()
	memory := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("64Mi")}
	s.addEtcd(v1alpha1.EtcdClusterSpec{
		Config: map[string]v1alpha1.Setting{"cors": "$(POD_NAME) --name=x"},
		Backup: &v1alpha1.EtcdBackup{Schedule: "@daily", ClaimName: "snapshots", Resources: corev1.ResourceRequirements{Limits: memory}},
		PodOptions: v1alpha1.PodOptions{PodTemplate: &runtime.RawExtension{
			Raw: []byte(`{"spec": {"nodeSelector": {"pool": "data"}, "containers": [{"name": "server", "env": [{"name": "TZ", "value": "UTC"}]}]}}`),
		}},
	})
	s.awaitEtcdPods()
	s.awaitEtcd(v1alpha1.ConditionBackedUp, v1alpha1.ReasonBackupFailed, "PVC snapshots does not exist")

	member, backup := s.set().Spec.Template.Spec, get[batchv1.CronJob](s, "db-backup").Spec
	member.Volumes = append(member.Volumes, corev1.Volume{Name: "data"})
	task := backup.JobTemplate.Spec.Template
	for _, spec := range []corev1.PodSpec{member, task.Spec} {
		must.Succeed(s, admin.Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "a"}, Spec: spec}, client.DryRunAll))
	}
	if args := member.Containers[0].Args; args[len(args)-1] != "--cors=$$(POD_NAME) --name=x" {
		t.Errorf("The setting is not kept as text in %q.", args)
	}
	if !*backup.Suspend || task.Labels[v1alpha1.ClusterLabel] != "" || task.Spec.NodeSelector["pool"] != "data" || task.Spec.Containers[0].Resources.Limits.Memory().String() != "64Mi" {
		t.Errorf("The CronJob is %+v.", backup)
	}
	if budget := get[policyv1.PodDisruptionBudget](s, db); budget.Spec.MinAvailable.IntValue() != 2 || s.policy().Spec.Volumes[0].Size.String() != "1Gi" {
		t.Errorf("Got %+v and %+v.", budget.Spec, s.policy().Spec)
	}
	servers, clients := workload.BundleOf(get[corev1.Secret](s, "db-members")), get[corev1.Secret](s, "db-client")
	if theirs := workload.BundleOf(clients); theirs.Check(time.Now()) != nil || bytes.Equal(theirs.Key, servers.Key) || theirs.Covers(db) == nil ||
		string(clients.Data["endpoint"]) != "https://db."+s.namespace+".svc:2379" {
		t.Errorf("The client Secret has the endpoint %s and the certificate %s.", clients.Data["endpoint"], theirs.Certificate)
	}

	// The API server's defaults must not look like a difference.
	writesAfter := func(count int) []call {
		passes := func() int {
			return len(managerLog.with(`"Reconciling"`, `"controller"="etcdcluster"`, `"namespace"="`+s.namespace+`"`))
		}
		before := passes()
		must.Await(s, "more passes", func() (bool, any) { return passes() > before+count, passes() })
		return slices.DeleteFunc(managerTraffic.writesIn(s.namespace), func(c call) bool { return c.dryRun })
	}
	if before, after := writesAfter(3), writesAfter(5); len(after) > len(before) {
		t.Errorf("The manager goes on writing: %+v", after[len(before):])
	}

	s.editEtcd(func(spec *v1alpha1.EtcdClusterSpec) { spec.Backup = nil })
	must.Await(s, "the CronJob to go", func() (bool, any) { return find[batchv1.CronJob](s, "db-backup") == nil, nil })
}

func TestABadEditOfEtcdChangesNoPod(t *testing.T) {
	image := func(name string) func(*v1alpha1.EtcdClusterSpec) {
		return func(spec *v1alpha1.EtcdClusterSpec) { spec.Image = name }
	}
	for name, c := range map[string]struct {
		edit          func(*v1alpha1.EtcdClusterSpec)
		reason, words string
	}{
		"a skipped version": {image("example.test:5000/etcd:v3.9.0"), v1alpha1.ReasonUnsupportedVersion, "3.8 has to come between 3.7 and 3.9"},
		"a lower version":   {image("etcd:3.6.4-0@sha256:00"), v1alpha1.ReasonUnsupportedVersion, "cannot read data of 3.7"},
		"a field that pods lack": {func(spec *v1alpha1.EtcdClusterSpec) {
			spec.PodTemplate = &runtime.RawExtension{Raw: []byte(`{"spec": {"tolerance": 1}}`)}
		}, v1alpha1.ReasonInvalidSpec, "tolerance"},
		"other access modes": {func(spec *v1alpha1.EtcdClusterSpec) {
			spec.Storage.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
		}, v1alpha1.ReasonInvalidSpec, "access modes"},
		"no schedule": {func(spec *v1alpha1.EtcdClusterSpec) {
			spec.Backup = &v1alpha1.EtcdBackup{Schedule: "nightly", ClaimName: "snapshots"}
		}, v1alpha1.ReasonRequestRefused, "nightly"},
		"a missing Secret": {func(spec *v1alpha1.EtcdClusterSpec) { spec.TLS.SecretName = "absent" }, v1alpha1.ReasonInvalidSecret, "absent does not exist"},
		"a certificate of other names": {
			func(spec *v1alpha1.EtcdClusterSpec) { spec.TLS.SecretName = "mine" }, v1alpha1.ReasonInvalidSecret, "is not for db-0.db-members.",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.addCertificate("mine", "db."+s.namespace+".svc")
			s.addEtcd(v1alpha1.EtcdClusterSpec{})
			s.awaitEtcdPods()
			editStatus(s, get[v1alpha1.EtcdCluster](s, db), func(cluster *v1alpha1.EtcdCluster) { cluster.Status.Version = "3.7" })
			generation, files := s.set().Generation, get[corev1.Secret](s, "db-members").ResourceVersion
			good := get[v1alpha1.EtcdCluster](s, db).Spec

			s.editEtcd(c.edit)
			s.awaitEtcd(v1alpha1.ConditionStalled, c.reason, c.words)
			if s.set().Generation != generation || get[corev1.Secret](s, "db-members").ResourceVersion != files {
				t.Error("The pods' template or files have changed.")
			}

			s.editEtcd(func(spec *v1alpha1.EtcdClusterSpec) { *spec, spec.Image = good, "etcd:v3.8.0" })
			s.awaitEtcdPods()
			if got := s.set().Spec.Template.Spec.Containers[0]; got.Image != "etcd:v3.8.0" || !slices.Contains(got.Args, "--data-version=3.7") {
				t.Errorf("The next version gives %+v.", got)
			}
		})
	}
}

func (s scene) addCertificate(name, host string) {
	s.Helper()
	authority, err := certificate.RenewAuthority(certificate.Bundle{}, name, time.Now())
	must.Succeed(s, err)
	bundle, err := certificate.Renew(certificate.Bundle{}, authority, []string{host}, time.Hour, time.Now())
	must.Succeed(s, err)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}}
	workload.PutBundle(secret, bundle)
	s.create(secret)
}

func TestEtcdLeavesWhatHasItsNameAlone(t *testing.T) {
	s := newScene(t)
	s.addSecret("db-client", "note", "mine")
	s.addEtcd(v1alpha1.EtcdClusterSpec{})
	s.awaitEtcd(v1alpha1.ConditionStalled, v1alpha1.ReasonNameTaken, "db-client")
	if secret := get[corev1.Secret](s, "db-client"); len(secret.Data) != 1 || find[appsv1.StatefulSet](s, db) != nil {
		t.Errorf("The Secret has %d keys, or there is a StatefulSet.", len(secret.Data))
	}
}
