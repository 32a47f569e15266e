package integration

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

func etcdNamed(name, spec string) []byte {
	return fmt.Appendf(nil, `{"apiVersion": %q, "kind": "EtcdCluster", "metadata": {"name": %q}, "spec": {%s}}`, v1alpha1.GroupVersion, name, spec)
}

func TestEtcdIsPersistentAndSecureByDefault(t *testing.T) {
	s := newScene(t)
	var got v1alpha1.EtcdCluster
	must.Succeed(s, dryRun(t, s.post("etcdclusters"), etcdNamed(db, `"backup": {"schedule": "@daily", "claimName": "a"}`), &got))
	if spec := got.Spec; spec.Members != 3 || !spec.TLS.On() || !spec.Storage.Persistent() || spec.Storage.WhenDeleted != v1alpha1.RetentionRetain || spec.Backup.Keep != 5 {
		t.Errorf("Got %+v with the storage %+v.", spec, spec.Storage)
	}
}

func TestEtcdNames(t *testing.T) {
	s := newScene(t)
	s.tryAll([]schemaCase{
		{"longest", strings.Repeat("a", 45), ""},
		{"too long", strings.Repeat("a", 46), "up to 45"},
		{"dotted", "a.b", "up to 45"},
	}, func(t *testing.T, name string) error {
		return dryRun(t, s.post("etcdclusters"), etcdNamed(name, ""), &v1alpha1.EtcdCluster{})
	})
}

func TestEtcdSpecs(t *testing.T) {
	s := newScene(t)
	s.tryAll([]schemaCase{
		{"one member", `"members": 1`, ""},
		{"no members", `"members": 0`, "greater than or equal to 1"},
		{"an even number", `"members": 4`, "1, 3, 5 or 7"},
		{"too many", `"members": 9`, "less than or equal to 7"},
		{"no claim", `"storage": {"size": 0}`, ""},
		{"a claim that the log would fill", `"storage": {"size": "128Mi"}`, "at least 256Mi"},
		{"a setting", `"config": {"quota-backend-bytes": "1000000"}`, ""},
		{"an owned setting", `"config": {"log-level": "warn", "force-new-cluster": "true"}`, "Stowage owns the setting force-new-cluster"},
		{"an owned setting with dashes", `"config": {"--data-dir": "/tmp"}`, "lower-case"},
		{"a value in the name", `"config": {"data-dir=/tmp": ""}`, "lower-case"},
		{"a backup that keeps nothing", `"backup": {"schedule": "@daily", "claimName": "a", "keep": 0}`, "greater than or equal to 1"},
		{"a backup with no claim", `"backup": {"schedule": "@daily"}`, "claimName: Required"},
		{"a snapshot of etcdctl", `"restore": {"claimName": "a", "snapshot": "etcd_2026-12-01T10:00.db"}`, ""},
		{"a snapshot elsewhere", `"restore": {"claimName": "a", "snapshot": "../a.db"}`, "should match"},
		{"a huge exponent", `"backup": {"schedule": "@daily", "claimName": "a", "resources": {"requests": {"cpu": "1e999999999"}}}`, "should match"},
	}, func(t *testing.T, spec string) error {
		return dryRun(t, s.post("etcdclusters"), etcdNamed(db, spec), &v1alpha1.EtcdCluster{})
	})
}

func TestEtcdEdits(t *testing.T) {
	s := newScene(t)
	s.addEtcd(v1alpha1.EtcdClusterSpec{})
	s.tryAll([]schemaCase{
		{"larger", `"storage": {"size": "2Gi"}`, ""},
		{"lower", `"storage": {"size": "512Mi"}`, "needs allow: Shrink"},
		{"another class", `"storage": {"storageClassName": "b"}`, "needs allow: Move"},
		{"size of 0", `"storage": {"size": "0"}`, "storage cannot be turned on or off"},
		{"disabled", `"storage": {"enabled": false}`, "storage cannot be turned on or off"},
		{"back to the defaults", `"storage": null, "tls": null`, ""},
		{"own certificate", `"tls": {"secretName": "mine"}`, ""},
		{"TLS off", `"tls": {"enabled": false}`, "TLS cannot be turned on or off"},
	}, func(t *testing.T, edit string) error {
		patch := s.api().Patch(types.MergePatchType).AbsPath(s.path("etcdclusters"), db)
		return dryRun(t, patch, []byte(`{"spec": {`+edit+`}}`), &v1alpha1.EtcdCluster{})
	})
}
