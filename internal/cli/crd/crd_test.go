package crd

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func object(t *testing.T, kind, spec string) *unstructured.Unstructured {
	t.Helper()
	var object unstructured.Unstructured
	if err := yaml.Unmarshal([]byte("{apiVersion: stowage.dev/v1alpha1, kind: "+kind+", metadata: {name: a, namespace: b}, spec: {"+spec+"}}"), &object); err != nil {
		t.Fatal(err)
	}
	return &object
}

func load(t *testing.T, kind string) Definition {
	t.Helper()
	d, err := Load(kind)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestAnAbsurdQuantityIsRefusedBeforeAnyRuleParsesIt(t *testing.T) {
	const absurd = "'1e-999999999'"
	for _, c := range []struct{ kind, spec, path string }{
		{"VolumePolicy", "volumes: [{name: a, autoGrow: {limit: " + absurd + "}}]", "spec.volumes[0].autoGrow.limit"},
		{"VolumePolicy", "mover: {bandwidth: " + absurd + "}", "spec.mover.bandwidth"},
		{"VolumeChange", "claims: [{size: " + absurd + "}]", "spec.claims[0].size"},
		{"ValkeyCluster", "storage: {size: " + absurd + ", autoGrow: {limit: 2Gi}}", "spec.storage.size"},
		{"ValkeyNode", "server: {storage: {size: " + absurd + "}}", "spec.server.storage.size"},
		{"EtcdCluster", "resources: {limits: {memory: " + absurd + "}}", "spec.resources.limits[memory]"},
		{"VaultService", "etcd: {storage: {size: '1e999999999'}}", "spec.etcd.storage.size"},
	} {
		err := load(t, c.kind).Admit(t.Context(), object(t, c.kind, c.spec), nil)
		if err == nil || !strings.Contains(err.Error(), c.path+": Invalid value: the quantity 1e") {
			t.Errorf("A %s with %s gives %v.", c.kind, c.spec, err)
		}
	}
}

func TestDefaultsAreThoseOfTheSchema(t *testing.T) {
	sent := object(t, "VolumePolicy", "target: {statefulSet: db}, keepReplaced: null, volumes: [{name: a, autoGrow: {limit: 2Gi}}]")

	err := load(t, "VolumePolicy").Admit(t.Context(), sent, nil)

	text, _ := yaml.Marshal(sent)
	for _, want := range []string{"allow: Online", "keepReplaced: 72h", "expansion: Auto", "threshold: 80%"} {
		if err != nil || !strings.Contains(string(text), want) {
			t.Errorf("Got %v and no %q in\n%s", err, want, text)
		}
	}
}

func TestAnEditMayKeepWhatAnEarlierSchemaLetIn(t *testing.T) {
	const spec = "target: {statefulSet: db}, keepReplaced: 3d, templateSync: Never"
	d := load(t, "VolumePolicy")
	if err := d.Admit(t.Context(), object(t, "VolumePolicy", spec+", paused: true"), object(t, "VolumePolicy", spec)); err != nil {
		t.Error(err)
	}
	if d.Admit(t.Context(), object(t, "VolumePolicy", spec), nil) == nil {
		t.Error("A new policy may have it too.")
	}
}
