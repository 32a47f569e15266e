package gitops

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

func TestOnlyHelm4WaitsForAPolicy(t *testing.T) {
	manifest, err := os.ReadFile(root + "/examples/policy.yaml")
	must.Succeed(t, err)
	chart := t.TempDir()
	must.Succeed(t, os.CopyFS(chart, fstest.MapFS{
		"Chart.yaml":            {Data: []byte("{apiVersion: v2, name: db, version: 1.0.0}")},
		"templates/policy.yaml": {Data: manifest},
	}))
	upgrade := func(helm, namespace, timeout string) (string, error) {
		return run(t, helm, "upgrade", "--install", "db", chart, "-n", namespace, "--wait", "--timeout", timeout)
	}
	if output, err := upgrade("helm3", newNamespace(t), "2m"); err != nil {
		t.Errorf("Helm 3 fails: %v\n%s", err, output)
	}

	namespace := newNamespace(t)
	if output, err := upgrade("helm", namespace, "2s"); err == nil || !strings.Contains(output, "deadline exceeded") {
		t.Errorf("Helm 4 does not time out on a policy that nobody has seen: %v\n%s", err, output)
	}
	var policy unstructured.Unstructured
	policy.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("VolumePolicy"))
	must.Succeed(t, server.Admin.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "db"}, &policy))
	say(t, &policy, satisfied)
	if output, err := upgrade("helm", namespace, "2m"); err != nil {
		t.Errorf("Helm 4 fails on a Ready policy: %v\n%s", err, output)
	}
}
