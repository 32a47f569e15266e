package agent

import (
	"os"
	"slices"
	"testing"

	"stowage.dev/stowage/test/must"
)

// The samples in testdata are as the first release wrote them. Add to them, and never change one.

func stored(t *testing.T) volumes {
	v := mounted(t, twoClaims)
	must.Succeed(t, os.CopyFS(v.Root, os.DirFS("testdata/v1")))
	return v
}

func TestStoredVolumesAreStillRead(t *testing.T) {
	v := stored(t)
	v.StartEmpty = true
	must.Succeed(t, v.prepare(noon))
	if view, err := v.identity(); err != nil || view.Me().Slots.Count() != 8192 || !v.hasData() {
		t.Errorf("Got the identity %+v and the error %v from %q.", view, err, tree(t, v))
	}
	want := mark{Version: 1, Engine: "Valkey", Server: "shop/db-0-0", Owner: "first", Empty: true}
	if got, err := v.readMark("data", stored(t).dataRoot()); err != nil || got != want {
		t.Errorf("Got %+v and %v, want %+v.", got, err, want)
	}
}

func TestStoredMountedFilesAreStillRead(t *testing.T) {
	v := stored(t)
	f, err := v.readFiles()
	must.Succeed(t, err)
	if got := v.users(f, false)["app"]; !slices.Equal(got, []string{"on", "~app:*", "+@read", "resetpass", "#aa", "#bb"}) {
		t.Errorf("The user app is %q.", got)
	}
	if got := v.settings(f); got["maxmemory"] != "1gb" || got["masterauth"] != "sample" || got["tls-cluster"] != "yes" ||
		!slices.Equal(f.Shards[1], []string{"db-1-0"}) {
		t.Errorf("Got the settings %q and the shards %v.", got, f.Shards)
	}
	// An operator that digests them otherwise would wait for ever for the agents that already run.
	if want := "ec84683e6dae46084d0d77cace0d44333d5a229dd33f91b98f5422d7ae63595d"; f.digest != want {
		t.Errorf("The digest is %s, want %s.", f.digest, want)
	}
}
