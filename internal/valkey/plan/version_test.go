package plan

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"stowage.dev/stowage/api/v1alpha1"
)

func TestDowngrade(t *testing.T) {
	// firstRuns gives a replica the declared image.
	firstRuns := func(version string) func(*State) {
		return func(st *State) {
			st.Cluster.Spec.Image, st.Members[1].Node.Spec.Server.Image, st.Members[1].Server.Version = "own", "own", version
		}
	}
	tagged := func(image string) func(*State) { return func(st *State) { st.Cluster.Spec.Image = image } }
	for name, c := range map[string]struct {
		edit    func(*State)
		refused bool
	}{
		"a lower patch":                {tagged("valkey/valkey:9.1.0"), false},
		"a lower release":              {tagged("valkey/valkey:9.0.7-alpine"), true},
		"a tag that tells nothing":     {tagged("own:1.0"), false},
		"until its first server tells": {firstRuns("8.1.4"), true},
		"an upgrade":                   {firstRuns("9.2.0"), false},
		"which is taken back":          {func(st *State) { firstRuns("9.2.0")(st); tagged("valkey/valkey:9.1.4")(st) }, false},
		"by way of podTemplate": {func(st *State) {
			st.Cluster.Spec.PodTemplate = &runtime.RawExtension{Raw: []byte(`{"spec": {"containers": [{"name": "server", "image": "valkey:8.1"}]}}`)}
		}, true},
	} {
		st := declared(t, settle).observe()
		st.Cluster.Spec.Engine, st.Cluster.Status.DataVersion = v1alpha1.EngineValkey, "9.1"
		if c.edit(&st); (st.Downgrade() != nil) != c.refused || !slices.Equal(st.PrimaryVersions(), []string{"9.1.0", "9.1.0", "9.1.0"}) {
			t.Errorf("%s: got %+v, with primaries of %v.", name, st.Downgrade(), st.PrimaryVersions())
		}
	}
}
