// Package compatibility tests that this code and its CRDs take all that earlier releases have stored.
//
// Each folder of testdata is one release's, as hack/samples wrote it. Add folders, and never change one.
package compatibility

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"stowage.dev/stowage/test/crash/fault"
	"stowage.dev/stowage/test/must"
)

const generated = "../../charts/stowage/generated"

type crd = apiextensionsv1.CustomResourceDefinition

var server *fault.Server

func TestMain(m *testing.M) {
	fault.MainWithCRDs(m, func(started *fault.Server) error { server = started; return nil }, generated)
}

// sample is one line of a file.
type sample struct {
	release, name string
	text          []byte
}

// stored returns the lines that every release has in files of these names.
func stored(t *testing.T, files ...string) (samples []sample) {
	releases, err := os.ReadDir("testdata")
	must.Succeed(t, err)
	for _, release := range releases {
		for _, file := range files {
			text, err := os.ReadFile(filepath.Join("testdata", release.Name(), file))
			must.Succeed(t, err)
			for i, line := range bytes.Split(bytes.TrimSpace(text), []byte("\n")) {
				samples = append(samples, sample{release.Name(), fmt.Sprintf("%s/%s:%d", release.Name(), file, i+1), line})
			}
		}
	}
	if len(samples) == 0 {
		t.Fatal("There are no samples.")
	}
	return samples
}

// presentCRDs are the chart's, by kind.
func presentCRDs(t *testing.T) map[string]*crd {
	paths, err := filepath.Glob(generated + "/stowage.dev_*.yaml")
	must.Succeed(t, err)
	crds := map[string]*crd{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must.Succeed(t, err)
		var present crd
		must.Succeed(t, yaml.UnmarshalStrict(text, &present))
		crds[present.Spec.Names.Kind] = &present
	}
	return crds
}
