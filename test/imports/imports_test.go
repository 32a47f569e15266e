// Package imports tests that dependencies point one way.
package imports

import (
	"errors"
	"go/build"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "stowage.dev/stowage/"

// rule keeps the packages under some paths from those under others, also by way of the module's other packages.
type rule struct {
	from, to []string
	// system is the GOOS, if not linux.
	system string
}

var (
	engine    = []string{"internal/volume", "internal/mover"}
	workloads = []string{"internal/workload", "internal/valkey", "internal/etcd", "internal/vault"}
	core      = []string{"internal/volume/need", "internal/volume/rollout", "internal/volume/autosize", "internal/volume/change"}
	plugin    = []string{"cmd/kubectl-stowage"}
	cluster   = []string{"api", "k8s.io", "sigs.k8s.io"}
)

var rules = map[string]rule{
	"workloads know the engine only through its API": {from: workloads, to: engine},
	"the model knows no target":                      {from: []string{"internal/volume/model"}, to: []string{"internal/volume/target", "internal/volume/template"}},
	"the core knows no kind of target":               {from: core, to: []string{"internal/volume/target/statefulset", "internal/volume/target/deployment", "internal/volume/target/claims", "internal/volume/template"}},
	"a change knows nothing of the rollout":          {from: []string{"internal/volume/change"}, to: []string{"internal/volume/rollout"}},
	"the rollout knows nothing of a change's steps":  {from: []string{"internal/volume/plan"}, to: []string{"internal/volume/change"}},
	"a swap knows no transfer":                       {from: []string{"internal/volume/change/swap"}, to: []string{"internal/volume/change/transfer", "internal/volume/moverpod"}},
	"growth knows no swap":                           {from: []string{"internal/volume/change/grow", "internal/volume/change/hold"}, to: []string{"internal/volume/change/swap"}},
	"the engine knows no workload":                   {from: engine, to: workloads},
	"the mover knows no Kubernetes":                  {from: []string{"internal/mover"}, to: append([]string{"internal/volume"}, cluster...)},
	"the engine knows only the mover's job":          {from: []string{"internal/volume"}, to: []string{"internal/mover/tree"}},
	"the mover's sink knows no source":               {from: []string{"internal/mover/sink"}, to: []string{"internal/mover/source"}},
	"the mover's source knows no sink":               {from: []string{"internal/mover/source"}, to: []string{"internal/mover/sink"}},
	"only the write tracker's daemon knows eBPF":     {from: slices.Concat(plugin, []string{"cmd/stowage-agent", "internal/manager", "internal/mover/passes"}), to: []string{"github.com/cilium"}},
	"the agents know no Kubernetes":                  {from: []string{"cmd/stowage-agent"}, to: cluster},
	"what workloads share knows none of them":        {from: workloads[:1], to: workloads[1:]},
	"Valkey knows no other workload":                 {from: []string{"internal/valkey"}, to: []string{"internal/etcd", "internal/vault"}},
	"etcd knows no other workload":                   {from: []string{"internal/etcd"}, to: []string{"internal/valkey", "internal/vault"}},
	"Vault knows no workload but etcd":               {from: []string{"internal/vault"}, to: []string{"internal/valkey"}},
	"controllers know neither manager nor plugin":    {from: slices.Concat(engine, workloads), to: []string{"internal/manager", "internal/cli"}},
	"the plugin's views ask no cluster":              {from: []string{"internal/cli/view", "internal/cli/doctor", "internal/cli/failure"}, to: []string{"internal/cli/cluster"}},
	"the plugin's cluster knows no manifest or view": {from: []string{"internal/cli/cluster"}, to: []string{"internal/cli/manifest", "internal/cli/view"}},
	"manifests are read without an inventory":        {from: []string{"internal/cli/manifest"}, to: []string{"internal/cli/inventory", "internal/cli/view"}},
	"the API stands alone":                           {from: []string{"api"}, to: []string{"internal", "charts", "sigs.k8s.io/controller-runtime"}},
	"the product has no test code":                   {from: []string{"cmd"}, to: []string{"test", "testing", "github.com/fluxcd"}},
	"the plugin has no Linux code on macOS":          {from: plugin, to: []string{"golang.org/x/sys/unix"}, system: "darwin"},
	"the plugin has no Linux code on Windows":        {from: plugin, to: []string{"golang.org/x/sys/unix"}, system: "windows"},
}

func TestDependenciesPointOneWay(t *testing.T) {
	for name, r := range rules {
		t.Run(name, func(t *testing.T) {
			for _, chain := range r.violations(t, "../..") {
				t.Error(chain)
			}
		})
	}
}

func TestAnImportByWayOfAnotherPackageIsFound(t *testing.T) {
	root := t.TempDir()
	for folder, imported := range map[string]string{
		"internal/mover/deep": module + "internal/shared",
		"internal/shared":     "k8s.io/api/core/v1",
		"internal/movers":     "k8s.io/api/core/v1",
	} {
		folder = filepath.Join(root, folder)
		if err := errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(folder+"/a.go", []byte(`package a; import _ "`+imported+`"`), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	want := []string{"internal/mover/deep imports internal/shared imports k8s.io/api/core/v1"}
	if got := rules["the mover knows no Kubernetes"].violations(t, root); !slices.Equal(got, want) {
		t.Errorf("Got %q, want %q.", got, want)
	}
}

func (r rule) violations(t *testing.T, root string) (chains []string) {
	imports := readImports(t, root, r.system)
	packages := slices.Sorted(maps.Keys(imports))
	seen := map[string]bool{}
	var follow func(chain []string)
	follow = func(chain []string) {
		last := chain[len(chain)-1]
		if slices.ContainsFunc(r.to, func(path string) bool { return under(last, path) }) {
			chains = append(chains, strings.Join(chain, " imports "))
		} else if !seen[last] {
			seen[last] = true
			for _, next := range imports[last] {
				follow(append(chain, strings.TrimPrefix(next, module)))
			}
		}
	}
	for _, path := range r.from {
		starts := slices.DeleteFunc(slices.Clone(packages), func(name string) bool { return !under(name, path) })
		if len(starts) == 0 {
			t.Fatalf("The rule is for %s, which has no packages.", path)
		}
		for _, start := range starts {
			follow([]string{start})
		}
	}
	return chains
}

func under(name, path string) bool { return strings.HasPrefix(name+"/", path+"/") }

// readImports leaves tests out. It does not run go list, whose reads go test would miss when it caches a result.
func readImports(t *testing.T, root, system string) map[string][]string {
	context := build.Default
	if system != "" {
		context.GOOS = system
	}
	imports := map[string][]string{}
	err := fs.WalkDir(os.DirFS(root), ".", func(folder string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || folder == "." {
			return err
		}
		if top, _, _ := strings.Cut(folder, "/"); !slices.Contains([]string{"api", "charts", "cmd", "internal"}, top) {
			return fs.SkipDir
		}
		found, err := context.ImportDir(filepath.Join(root, folder), 0)
		if _, empty := errors.AsType[*build.NoGoError](err); empty {
			return nil
		}
		imports[folder] = found.Imports
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return imports
}
