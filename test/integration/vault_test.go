package integration

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/must"
)

func TestVaultDefaults(t *testing.T) {
	s := newScene(t)
	var got v1alpha1.VaultService
	must.Succeed(s, dryRun(t, s.post("vaultservices"), manifest("VaultService", `{}`), &got))
	if spec := got.Spec; spec.Nodes != 3 || !spec.TLS.On() || spec.Unseal != nil || spec.Etcd.Members != 3 || !spec.Etcd.TLS.On() ||
		!spec.Etcd.Storage.Persistent() || spec.Etcd.Storage.WhenDeleted != v1alpha1.RetentionRetain {
		t.Errorf("Got %+v.", spec)
	}
}

func TestVaultFields(t *testing.T) {
	s := newScene(t)
	s.tryAll([]schemaCase{
		{"unsealing with the defaults", `{"unseal": {}}`, ""},
		{"one key", `{"unseal": {"shares": 1, "threshold": 1}}`, ""},
		{"fewer keys than unseal", `{"unseal": {"shares": 2}}`, "threshold must be from 2 to shares"},
		{"any of several keys", `{"unseal": {"threshold": 1}}`, "threshold must be from 2 to shares"},
		{"no node", `{"nodes": 0}`, "spec.nodes"},
		{"too many", `{"nodes": 10}`, "spec.nodes"},
		{"a config past the limit", `{"config": "` + strings.Repeat("#", 65537) + `"}`, "spec.config"},
		{"permissions for no claim", `{"volumePermissions": true}`, "set etcd.volumePermissions"},
		{"etcd's rules hold here", `{"etcd": {"config": {"data-dir": "/"}}}`, "Stowage owns the setting data-dir"},
		{"an exponent that Go cannot decode", `{"etcd": {"resources": {"limits": {"cpu": "1e99999999999"}}}}`, "spec.etcd.resources"},
	}, func(t *testing.T, input string) error {
		return dryRun(t, s.post("vaultservices"), manifest("VaultService", input), &v1alpha1.VaultService{})
	})
}

func (s scene) addVault(spec v1alpha1.VaultServiceSpec) {
	s.Helper()
	s.create(&v1alpha1.VaultService{ObjectMeta: metav1.ObjectMeta{Name: "vault"}, Spec: spec})
	s.Cleanup(func() {
		must.Succeed(s, admin.DeleteAllOf(context.Background(), &v1alpha1.VaultService{}, client.InNamespace(s.namespace)))
		must.Succeed(s, admin.DeleteAllOf(context.Background(), &v1alpha1.EtcdCluster{}, client.InNamespace(s.namespace)))
	})
}

func (s scene) editVault(change func(*v1alpha1.VaultServiceSpec)) error {
	return edit(s, admin, get[v1alpha1.VaultService](s, "vault"), func(vault *v1alpha1.VaultService) { change(&vault.Spec) })
}

func (s scene) awaitVault(reason string, words ...string) {
	s.Helper()
	must.Await(s, reason, func() (bool, any) {
		said := report.Of(get[v1alpha1.VaultService](s, "vault").Status.Conditions)
		return said.Reason == reason && containsAll(said.Message, words...), said
	})
}

// Between them, these set every field.
var vaultEtcdSpecs = []string{`
members: 5
storage:
  enabled: true
  size: 2Gi
  storageClassName: fast
  accessModes: [ReadWriteOncePod]
  claimTemplate: {metadata: {labels: {a: b}, annotations: {c: d}}, spec: {selector: {matchLabels: {e: f}}}}
  autoGrow: {threshold: 70%, step: 10%, limit: 1Ti, cooldown: 1h, lookAhead: false}
  allow: Move
  whenDeleted: Delete
config: {snapshot-count: "7"}
tls: {enabled: true, duration: 1h}
backup: {schedule: "@daily", claimName: snapshots, keep: 2, resources: {limits: {cpu: 1}}}
restore: {claimName: older, snapshot: one.db}
image: etcd:1
networkPolicy: InternalOnly
resources: {limits: {memory: 1Gi}}
securityContext: {runAsUser: 7}
volumePermissions: true
imagePullSecrets: [{name: pull}]
serviceAccountName: etcd
terminationGracePeriodSeconds: 7
topologySpreadConstraints: [{maxSkew: 2, topologyKey: rack, whenUnsatisfiable: ScheduleAnyway}]
podTemplate: {spec: {priorityClassName: high}}
`, `
members: 3
storage: {enabled: true, size: 3Gi, storageClassName: faster, allow: Shrink, whenDeleted: Retain}
tls: {enabled: true, secretName: own}
terminationGracePeriodSeconds: 8
`}

// unsetFields walks the API's own types, and lists the fields that none of some values sets.
func unsetFields(path string, kind reflect.Type, values []reflect.Value) []string {
	if values = slices.DeleteFunc(values, reflect.Value.IsZero); len(values) == 0 {
		return []string{path}
	}
	if kind.Kind() == reflect.Pointer {
		kind = kind.Elem()
	}
	if kind.Kind() != reflect.Struct || kind.PkgPath() != reflect.TypeFor[v1alpha1.Storage]().PkgPath() {
		return nil
	}
	var unset []string
	for field := range kind.Fields() {
		var inner []reflect.Value
		for _, value := range values {
			inner = append(inner, reflect.Indirect(value).FieldByIndex(field.Index))
		}
		unset = append(unset, unsetFields(path+"."+field.Name, field.Type, inner)...)
	}
	return unset
}

func TestVaultPassesEveryFieldToItsEtcd(t *testing.T) {
	s := newScene(t)
	var sent []reflect.Value
	for i, text := range vaultEtcdSpecs {
		var spec v1alpha1.EtcdClusterSpec
		must.Succeed(s, yaml.UnmarshalStrict([]byte(text), &spec))
		sent = append(sent, reflect.ValueOf(spec))
		if i == 0 {
			s.addVault(v1alpha1.VaultServiceSpec{Etcd: *spec.DeepCopy()})
		} else {
			must.Succeed(s, s.editVault(func(vault *v1alpha1.VaultServiceSpec) { vault.Etcd = *spec.DeepCopy() }))
		}
		must.Await(s, "the EtcdCluster to have the spec", func() (bool, any) {
			etcd := find[v1alpha1.EtcdCluster](s, "vault-etcd")
			return etcd != nil && equality.Semantic.DeepEqual(etcd.Spec, spec), etcd
		})
	}
	if unset := unsetFields("etcd", reflect.TypeFor[v1alpha1.EtcdClusterSpec](), sent); len(unset) > 0 {
		t.Errorf("Add %v to vaultEtcdSpecs.", unset)
	}

	must.Succeed(s, edit(s, admin, get[v1alpha1.EtcdCluster](s, "vault-etcd"), func(etcd *v1alpha1.EtcdCluster) { etcd.Spec.Members = 7 }))
	must.Await(s, "an edit of the EtcdCluster to be undone", func() (bool, any) {
		members := get[v1alpha1.EtcdCluster](s, "vault-etcd").Spec.Members
		return members == 3, members
	})
	if err := s.editVault(func(vault *v1alpha1.VaultServiceSpec) { vault.Etcd = v1alpha1.EtcdClusterSpec{} }); err == nil || !strings.Contains(err.Error(), "allow: Shrink") {
		t.Errorf("Removing spec.etcd, which lowers its size, gets %v.", err)
	}
}

func TestVaultLeavesAnotherEtcdAlone(t *testing.T) {
	s := newScene(t)
	s.create(&v1alpha1.EtcdCluster{ObjectMeta: metav1.ObjectMeta{Name: "vault-etcd"}, Spec: v1alpha1.EtcdClusterSpec{Members: 1}})
	s.addVault(v1alpha1.VaultServiceSpec{})
	s.awaitVault(v1alpha1.ReasonNameTaken, "EtcdCluster vault-etcd")
	if etcd := get[v1alpha1.EtcdCluster](s, "vault-etcd"); etcd.Spec.Members != 1 || find[appsv1.StatefulSet](s, "vault") != nil {
		t.Errorf("Vault runs, or the EtcdCluster has become %+v.", etcd.Spec)
	}
}

func TestVaultSaysWhyItHasNoPod(t *testing.T) {
	s := newScene(t)
	var spec v1alpha1.VaultServiceSpec
	must.Succeed(s, yaml.UnmarshalStrict([]byte(`podTemplate: {spec: {tolerate: true}}`), &spec))
	s.addVault(spec)
	s.awaitVault(v1alpha1.ReasonInvalidSpec, "spec.podTemplate", "tolerate")

	must.Succeed(s, s.editVault(func(spec *v1alpha1.VaultServiceSpec) {
		spec.PodTemplate.Raw = []byte(`{"spec": {"priorityClassName": "absent"}}`)
	}))
	s.awaitVault(v1alpha1.ReasonRequestRefused, "no PriorityClass with name absent")
	for _, service := range []string{"vault", "vault-active", "vault-nodes"} {
		get[corev1.Service](s, service)
	}
}

func TestPluginKnowsVaultServicesAndEtcdClusters(t *testing.T) {
	s := newScene(t)
	s.addVault(v1alpha1.VaultServiceSpec{})
	s.create(&v1alpha1.EtcdCluster{ObjectMeta: metav1.ObjectMeta{Name: "ledger"}})
	s.create(&v1alpha1.EtcdCluster{ObjectMeta: metav1.ObjectMeta{Name: "scratch"}, Spec: v1alpha1.EtcdClusterSpec{Storage: &v1alpha1.Storage{Enabled: new(false)}}})
	for _, name := range []string{"vault", "vault-etcd", "ledger"} {
		must.Await(s, "StatefulSet "+name, func() (bool, any) { return find[appsv1.StatefulSet](s, name) != nil, nil })
		s.acknowledge(get[appsv1.StatefulSet](s, name))
		must.Await(s, "its policy", func() (bool, any) { return name == "vault" || find[v1alpha1.VolumePolicy](s, name) != nil, nil })
	}

	s.plugin("status").want(0, "NODE STATE vault-0 Down", "vault-etcd:", "ledger:", "scratch:")
	s.plugin("status vault").want(0, "vault-2 Down vault-etcd:").without("ledger")
	s.plugin("status vault/vault").want(0, "vault-2 Down vault-etcd:")
	s.plugin("status etcd/vault-etcd").want(0, "vault-etcd:").without("NODE")
	s.plugin("status etcd/legder").want(1, `no EtcdCluster "legder"`, "Did you mean ledger?")
	s.plugin("status vault/ledger").want(1, `no VaultService "ledger"`)
	s.plugin("__complete status scr").want(0, "scratch")
	for name, want := range map[string]string{"vault": "VolumePolicy", "scratch": "EtcdCluster"} {
		var printed metav1.TypeMeta
		if must.Succeed(s, json.Unmarshal([]byte(s.plugin("status "+name+" -o json").want(0).out), &printed)); printed.Kind != want {
			t.Errorf("The JSON of %s is a %s, want a %s.", name, printed.Kind, want)
		}
	}

	for _, name := range []string{"vault", "vault/vault", "vault-etcd"} {
		s.plugin("resize "+name+" data 2Gi").want(1, "VaultService vault", "Set spec.etcd.storage.size there: `kubectl edit vault vault")
	}
	s.plugin("resize etcd/ledger data 2Gi --class fast").want(1, "EtcdCluster ledger", "spec.storage.size and spec.storage.storageClassName")
	s.plugin("pause vault/vault").want(0, "vault-etcd paused")
	s.plugin("wait etcd/scratch").want(1, "A cluster with no storage has none")
}
