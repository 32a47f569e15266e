package agent

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/test/must"
)

const (
	manifestFile = "/appendonlydir/appendonly.aof.manifest"
	keysFile     = "/appendonlydir/appendonly.aof.1.incr.aof"
	keysText     = "the keys"
	identityText = "me :0@0 myself,master - 0 0 1 connected 0-99\n" + varsLine
	varsLine     = "vars currentEpoch 2 lastVoteEpoch 0\n"
)

var (
	oneClaim  = Options{Durable: true}
	twoClaims = Options{Durable: true, NodeConfApart: true}
	cache     = Options{NodeConfApart: true}
	ephemeral = Options{}

	noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
)

// mounted has a layout's volumes, as empty as a kubelet gives them.
func mounted(t *testing.T, layout Options) volumes {
	root, err := os.MkdirTemp("", "pod") //nolint:usetesting // With the test's name in it, the socket's path would be too long.
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, os.RemoveAll(root)) })
	layout.Root, layout.Engine, layout.Namespace, layout.Service, layout.Member, layout.Owner = root, "Valkey", "shop", "db-servers", "db-0-0", "first"
	v := volumes{layout}
	must.Succeed(t, errors.Join(os.MkdirAll(v.dataRoot(), 0o770), os.MkdirAll(v.identityRoot(), 0o770)))
	return v
}

// used has what a server leaves.
func used(t *testing.T, layout Options) volumes {
	v := mounted(t, layout)
	must.Succeed(t, v.prepare(noon))
	write(t, v.dataDir()+manifestFile, "file appendonly.aof.1.incr.aof seq 1 type i\n")
	write(t, v.dataDir()+keysFile, keysText)
	write(t, v.nodeConf(), identityText)
	must.Succeed(t, v.backUpIdentity())
	return v
}

// successor is a new server on the claims of a retired one.
func (v volumes) successor() volumes {
	v.Owner, v.StartEmpty = v.Owner+", then another", true
	return v
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must.Succeed(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o770), os.WriteFile(path, []byte(text), 0o660)))
}

// tree gives the content of each file, and nothing for each directory, whose name ends in a slash.
func tree(t *testing.T, v volumes) map[string]string {
	found := map[string]string{}
	must.Succeed(t, fs.WalkDir(os.DirFS(v.Root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.Contains(path, "/") {
			return err
		}
		if entry.IsDir() {
			found[path+"/"] = ""
			return nil
		}
		text, err := os.ReadFile(filepath.Join(v.Root, path))
		found[path] = string(text)
		return err
	}))
	return found
}

func wantPaths(t *testing.T, v volumes, text string, want ...string) {
	t.Helper()
	found := tree(t, v)
	maps.DeleteFunc(found, func(_, content string) bool { return content != text })
	if got := slices.Sorted(maps.Keys(found)); !slices.Equal(got, want) {
		t.Errorf("%q is in %q, want %q.", text, got, want)
	}
}

func TestEachLayoutGetsOnlyWhatItNeeds(t *testing.T) {
	for layout, want := range map[Options]string{
		oneClaim:  "data/cluster/ data/db/ data/stowage.json",
		twoClaims: "data/db/ data/stowage.json nodeconf/cluster/ nodeconf/stowage.json",
		cache:     "data/db/ nodeconf/cluster/ nodeconf/stowage.json",
		ephemeral: "data/cluster/ data/db/",
	} {
		v := mounted(t, layout)
		must.Succeed(t, v.prepare(noon))
		if got := strings.Join(slices.Sorted(maps.Keys(tree(t, v))), " "); got != want || v.hasData() {
			t.Errorf("%+v has %s, want %s and no data.", layout, got, want)
		}
	}
}

func TestARestartKeepsTheIdentityAndOnlyDurableKeys(t *testing.T) {
	for _, layout := range []Options{oneClaim, twoClaims, cache, ephemeral} {
		v := used(t, layout)
		write(t, v.dataDir()+"/temp-77.rdb", "half a snapshot")
		v.Owner = "that of a cluster created again"
		must.Succeed(t, v.prepare(noon))
		wantPaths(t, v, "half a snapshot")
		if layout.Durable {
			wantPaths(t, v, keysText, "data/db"+keysFile)
		} else {
			wantPaths(t, v, keysText)
		}
		if view, err := v.identity(); err != nil || view.Me().ID != "me" || v.hasData() != layout.Durable {
			t.Errorf("%+v has the identity %v, the error %v, and data: %t.", layout, view, err, v.hasData())
		}
	}
}

func TestForeignVolumesAreLeftAsTheyAre(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*volumes)
		says   string
	}{
		"another server":    {func(v *volumes) { v.Member = "db-1-0" }, "belongs to the server shop/db-0-0"},
		"another namespace": {func(v *volumes) { v.Namespace = "bank" }, "belongs to the server shop/db-0-0"},
		"another engine":    {func(v *volumes) { v.Engine = "Redis" }, "written by Valkey"},
		"a later version":   {func(v *volumes) { write(t, v.dataRoot()+markFile, `{"version": 2}`) }, "volume data has a stowage.json"},
		"a damaged mark, with a successor": {func(v *volumes) {
			write(t, v.identityRoot()+markFile, "{")
			*v = v.successor()
		}, "volume nodeconf has a stowage.json"},
	} {
		v := used(t, twoClaims)
		c.change(&v)
		before := tree(t, v)
		err := v.prepare(noon)
		if wait, ok := errors.AsType[*waitError](err); !ok || wait.Cause != contract.CauseForeignData || !strings.Contains(wait.Message, c.says) {
			t.Errorf("With %s, got %v, want a wait with %q.", name, err, c.says)
		}
		if after := tree(t, v); !maps.Equal(before, after) {
			t.Errorf("With %s, %q became %q.", name, before, after)
		}
	}
}

const setAsideAtNoon = "data/retired/20260102T120000.000Z"

func TestStartEmptySetsKeysAsideOnce(t *testing.T) {
	for _, layout := range []Options{oneClaim, twoClaims} {
		v := used(t, layout).successor()
		v.Engine = "Redis"
		must.Succeed(t, v.prepare(noon))
		wantPaths(t, v, keysText, setAsideAtNoon+keysFile)
		wantPaths(t, v, identityText)
		if v.hasData() || v.setAside() != v.Root+"/data/retired" {
			t.Errorf("%+v has %q, and says that %q is set aside.", layout, tree(t, v), v.setAside())
		}

		// The flag stays on the pod until its next revision.
		write(t, v.dataDir()+manifestFile, "its own")
		write(t, v.nodeConf(), identityText)
		before := tree(t, v)
		must.Succeed(t, v.prepare(noon.Add(time.Hour)))
		if after := tree(t, v); !maps.Equal(before, after) {
			t.Errorf("A restart turned %q into %q.", before, after)
		}

		must.Succeed(t, v.successor().prepare(noon.Add(time.Hour)))
		wantPaths(t, v, keysText, setAsideAtNoon+keysFile)
		wantPaths(t, v, "its own", "data/retired/20260102T130000.000Z"+manifestFile)
	}
}

func TestStartEmptyCanBeCutShort(t *testing.T) {
	// A directory in the way of a file, or the reverse, fails one step.
	for _, obstacle := range []string{"/data/retired", "/data/stowage.json.new/x", "/nodeconf/stowage.json.new/x"} {
		// The volumes are taken in any order.
		for range 6 {
			v := used(t, twoClaims).successor()
			write(t, v.Root+obstacle, "")
			if err := v.prepare(noon); err == nil {
				t.Fatalf("%s is no obstacle.", obstacle)
			}
			must.Succeed(t, os.RemoveAll(v.Root+strings.TrimSuffix(obstacle, "/x")))
			must.Succeed(t, v.prepare(noon))
			wantPaths(t, v, keysText, setAsideAtNoon+keysFile)
			wantPaths(t, v, identityText)
		}
	}
}

func TestOnlyTheLastStopSaysThatAVolumeIsEmpty(t *testing.T) {
	drained := used(t, oneClaim)
	must.Succeed(t, errors.Join(drained.markEmpty(), drained.successor().prepare(noon)))
	if drained.setAside() != "" || drained.hasData() {
		t.Errorf("A server that left with no keys has left %q.", tree(t, drained))
	}

	refilled := used(t, oneClaim)
	must.Succeed(t, errors.Join(refilled.markEmpty(), refilled.prepare(noon), refilled.successor().prepare(noon)))
	wantPaths(t, refilled, keysText, setAsideAtNoon+keysFile)
}

func TestALostIdentityComesBackFromItsCopy(t *testing.T) {
	for _, startEmpty := range []bool{false, true} {
		v := used(t, twoClaims)
		v.StartEmpty = startEmpty
		must.Succeed(t, errors.Join(os.RemoveAll(v.identityRoot()), os.Mkdir(v.identityRoot(), 0o770), v.prepare(noon)))
		wantPaths(t, v, identityText, "data/nodes.conf.copy", "nodeconf/cluster/nodes.conf")
		wantPaths(t, v, keysText, "data/db"+keysFile)
	}
}

func TestTheCopyNeverReplacesAnIdentityOrRevivesAForgottenOne(t *testing.T) {
	v, later := used(t, twoClaims), "me :0@0 myself,slave a 0 0 2 connected\n"+varsLine
	write(t, v.nodeConf(), later)
	must.Succeed(t, v.prepare(noon))
	wantPaths(t, v, later, "nodeconf/cluster/nodes.conf")

	must.Succeed(t, errors.Join(v.forgetIdentity(), v.prepare(noon)))
	if view, err := v.identity(); view != nil || err != nil {
		t.Errorf("Got %v and %v, want no identity.", view, err)
	}
}

func TestStartEmptyKeepsKeysThatHaveNoManifest(t *testing.T) {
	v := used(t, oneClaim).successor()
	must.Succeed(t, os.Remove(v.dataDir()+manifestFile))
	write(t, v.dataDir()+"/dump.rdb", keysText)
	must.Succeed(t, v.prepare(noon))
	wantPaths(t, v, keysText, setAsideAtNoon+keysFile, setAsideAtNoon+"/dump.rdb")
}

func TestRestoredDataBringsItsIdentityBack(t *testing.T) {
	v := used(t, twoClaims)
	write(t, v.nodeConf(), "another :0@0 myself,master - 0 0 0 connected\n"+varsLine)
	must.Succeed(t, v.prepare(noon))
	wantPaths(t, v, identityText, "data/nodes.conf.copy", "nodeconf/cluster/nodes.conf")
}

func TestStartEmptyLeavesAVolumeWhoseMarkWasRemoved(t *testing.T) {
	v := used(t, oneClaim).successor()
	must.Succeed(t, errors.Join(os.Remove(v.dataRoot()+markFile), v.prepare(noon)))
	wantPaths(t, v, keysText, "data/db"+keysFile)
	wantPaths(t, v, identityText, "data/cluster/nodes.conf")
}
