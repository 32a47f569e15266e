package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func readText(t *testing.T, text string) (map[string]*Namespace, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "release")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	read, err := Read([]string{file}, "shop")
	return read.Namespaces, err
}

func sampleRelease(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("testdata/release.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestManifestsAreReadAsTheyCome(t *testing.T) {
	const (
		set = `{"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"},
			"spec": {"volumeClaimTemplates": [{"spec": {"resources": {"requests": {"storage": 2147483648}}}}]}}`
		policy = `{"apiVersion": "stowage.dev/v1alpha1", "kind": "VolumePolicy", "metadata": {"name": "db"}, "spec": {"allow": "Restart"}}`
	)
	release := sampleRelease(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(release)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"helm template":     release,
		"CRLF":              strings.ReplaceAll(release, "\n", "\r\n"),
		"a byte order mark": "\ufeff" + release,
		"UTF-16":            utf16,
		"the last one wins": strings.Replace(release, "2Gi", "5Gi", 1) + release,
		"JSON":              set + policy,
		"a List":            `{"apiVersion": "v1", "kind": "List", "items": [` + set + "," + policy + "]}",
	} {
		t.Run(name, func(t *testing.T) {
			found, err := readText(t, text)
			if err != nil || len(found) != 1 || len(found["shop"].Sets) != 1 || len(found["shop"].Own) != 1 {
				t.Fatalf("got %v and %v", found, err)
			}
			size := found["shop"].Sets[0].Spec.VolumeClaimTemplates[0].Spec.Resources.Requests.Storage()
			if allow, _, _ := unstructured.NestedString(found["shop"].Own[0].Object, "spec", "allow"); size.Value() != 2<<30 || allow != "Restart" {
				t.Errorf("read the size %s and allow %s", size, allow)
			}
		})
	}
}

func TestAnotherProjectsKindOfTheSameNameIsLeftOut(t *testing.T) {
	found, err := readText(t, strings.Replace(sampleRelease(t), "apps/v1", "apps.kruise.io/v1beta1", 1))
	if err != nil || len(found["shop"].Sets) != 0 || len(found["shop"].Own) != 1 {
		t.Errorf("got %v and %v", found, err)
	}
}

func TestManifestsThatAreRefused(t *testing.T) {
	release := sampleRelease(t)
	for text, says := range map[string]string{
		"":                 "no objects",
		"---\n# nothing\n": "no objects",
		"a: [":             "error parsing",
		strings.Replace(release, "2Gi", "2GB", 1):                                                                `StatefulSet "db"`,
		strings.Replace(release, "apps/v1", "apps/v1beta2", 1):                                                   "Write `apiVersion: apps/v1`",
		strings.Replace(release, "replicas: 3", `replicas: "3"`, 1):                                              "spec.replicas",
		strings.Replace(release, "2Gi", "1e-999999999", 1):                                                       "out of range",
		strings.Replace(release, "server:1", "server:1\n          resources: {limits: {cpu: '1e999999999'}}", 1): "out of range",
		strings.Replace(release, "StatefulSet", "statefulset", 1):                                                "`kind: StatefulSet`",
		strings.Replace(release, "StatefulSet", "StatefullSet", 1):                                               "Did you mean StatefulSet?",
		strings.Replace(release, "apps/v1", "app/v1", 1):                                                         "`apiVersion: apps/v1`",
		strings.Replace(release, "apiVersion: apps/v1", "apiversion: apps/v1", 1):                                "`apiVersion: apps/v1`",
		strings.Replace(release, "VolumePolicy", "Volumepolicy", 1):                                              "`kind: VolumePolicy`",
		strings.Replace(release, "VolumePolicy", "VolumePolicies", 1):                                            "Did you mean VolumePolicy?",
		strings.Replace(release, "stowage.dev/", "stowage.io/", 1):                                               "`apiVersion: stowage.dev/v1alpha1`",
		strings.Replace(release, "stowage.dev/v1alpha1", "stowage.dev", 1):                                       "`apiVersion: stowage.dev/v1alpha1`",
	} {
		if _, err := readText(t, text); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want an error with %q", err, says)
		}
	}
}
