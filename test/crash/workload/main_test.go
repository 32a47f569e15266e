// Package workload tests the Valkey, etcd and Vault controllers at every crash point of their flows.
//
// The reconcilers, their clients for the servers, and the API server are real. The servers and agents are simulated
// behind their own protocols on loopback, and the rest of Kubernetes is played between passes.
package workload

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/test/crash/fault"
)

var apiServer *fault.Server

func TestMain(m *testing.M) {
	fault.Main(m, func(started *fault.Server) error { apiServer = started; return nil },
		"valkeyclusters", "valkeynodes", "etcdclusters", "vaultservices", "volumepolicies", "volumechanges")
}

// flow is one change of a workload, from a settled start.
type flow struct {
	name string
	// servers returns the simulation, and cluster is what the user declares at first.
	servers func(*site) servers
	cluster client.Object
	// begin sets the flow off. Without it, the flow is the cluster's creation. edit is a second thought.
	begin, edit func(*site)
	// deletesClaims means that the cluster's claims go with it, so the user does not create it again.
	deletesClaims bool
	// omits is a kind of fault that the flow is not run with.
	omits fault.Kind
	// stalls has the reason that a kind of fault may end with.
	stalls map[fault.Kind]string
}

// The faults that this package carries out itself.
const (
	// staleSpecs stops the cache of Stowage's own kinds, while that of the other objects goes on.
	staleSpecs  fault.Kind = "stale-specs"
	userEdits   fault.Kind = "edit"
	userDeletes fault.Kind = "delete"
)

// quickCases is how many of a flow's cases run without the tag soak.
var quickCases = map[string]int{"valkey-in": 1, "valkey-roll": 1, "etcd-grow": 3, "vault-init": 1}

func TestSomeCrashPoints(t *testing.T) {
	quick := slices.DeleteFunc(allFlows(), func(f flow) bool { return quickCases[f.name] == 0 })
	testFlows(t, quick, func(all []fault.Case) []fault.Case { return fault.Slice(all, quickCases[all[0].Flow]) })
}

func TestAnOldSpecIsNotWrittenOverANewOne(t *testing.T) {
	retaining := slices.DeleteFunc(allFlows(), func(f flow) bool { return !strings.HasSuffix(f.name, "-retain") })
	testFlows(t, retaining, func(all []fault.Case) []fault.Case {
		return slices.DeleteFunc(all, func(c fault.Case) bool { return c.Kind != fault.RewoundCache })
	})
}

func allFlows() []flow { return slices.Concat(valkeyFlows(), etcdFlows(), vaultFlows()) }

func testFlows(t *testing.T, flows []flow, pick func([]fault.Case) []fault.Case) {
	for _, f := range flows {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			cases, undisturbed := casesOf(t, f)
			for _, c := range pick(cases) {
				t.Run(strings.TrimPrefix(c.String(), f.name+"/"), func(t *testing.T) { testCase(t, f, c, undisturbed) })
			}
		})
	}
}

func casesOf(t *testing.T, f flow) (cases []fault.Case, undisturbed *site) {
	undisturbed = passCase(t, f, fault.Case{Flow: f.name})
	writes := undisturbed.injector.Writes()
	kinds := slices.DeleteFunc(append(fault.Kinds(), staleSpecs, userEdits, userDeletes), func(kind fault.Kind) bool { return kind == f.omits })
	cases = fault.Cases(f.name, writes, kinds...)
	t.Logf("%d writes, of which %d are commands to servers, and %d cases.", writes, undisturbed.commands, len(cases))
	return cases, undisturbed
}

func testCase(t *testing.T, f flow, c fault.Case, undisturbed *site) {
	s := passCase(t, f, c)
	if !s.injector.Fired() {
		// Probes and the moving of keys have real deadlines, so a busy machine can add writes to a run.
		if writes := passCase(t, f, fault.Case{Flow: f.name}).injector.Writes(); writes < c.Write {
			t.Skipf("A second undisturbed run has only %d writes.", writes)
		}
		s.fatal(fmt.Errorf("it ends after %d writes, before the fault", s.injector.Writes()))
	}
	if got, want := s.inventory(), undisturbed.inventory(); c.Kind != userEdits && c.Kind != userDeletes && got != want {
		s.fatal(fmt.Errorf("it ends with\n%s\nand an undisturbed run with\n%s", got, want))
	}
}

func passCase(t *testing.T, f flow, c fault.Case) *site {
	s := runCase(t, f, c)
	if s.broken != nil {
		s.fatal(s.broken)
	}
	return s
}

// runCase stops at the first rule that is broken.
func runCase(t *testing.T, f flow, c fault.Case) *site {
	s := newSite(t, f, c)
	defer s.close()
	s.declare(f.cluster)
	if f.begin != nil {
		if s.settle(); s.broken != nil {
			return s
		}
	}
	s.watch()
	if f.begin != nil {
		f.begin(s)
	}
	s.settle()
	return s
}

func first[T any](all []*T, holds func(*T) bool) *T {
	if at := slices.IndexFunc(all, holds); at >= 0 {
		return all[at]
	}
	return nil
}
