package agent

import (
	"os"
	"slices"
	"strings"
	"testing"

	"stowage.dev/stowage/internal/etcd/contract"
)

func TestQuota(t *testing.T) {
	const mebibyte, gibibyte = 1 << 20, 1 << 30
	for name, c := range map[string]struct {
		filesystem     int64
		size, settings string
		want           int64
	}{
		"a small volume":            {filesystem: 256 * mebibyte, want: 64 * mebibyte},
		"room for log and copy":     {filesystem: 5 * gibibyte, want: 2304 * mebibyte},
		"the advised maximum":       {filesystem: 100 * gibibyte, want: 8 * gibibyte},
		"a node's whole filesystem": {filesystem: 100 * gibibyte, size: "1073741824", want: 256 * mebibyte},
		"not yet grown":             {filesystem: gibibyte, size: "5368709120", want: 256 * mebibyte},
		"the user's own":            {filesystem: gibibyte, settings: "--quota-backend-bytes=1"},
	} {
		if got := (Options{Settings: strings.Fields(c.settings)}).quota(c.filesystem, contract.Files{Size: []byte(c.size)}); got != c.want {
			t.Errorf("%s: got %d, want %d.", name, got, c.want)
		}
	}
}

func TestCompactionIsOnUnlessTheUserSays(t *testing.T) {
	for settings, want := range map[string]string{
		"": "5m", "--auto-compaction-mode=revision": "10000", "--auto-compaction-retention=0": "0",
	} {
		flags := (&agent{Options: Options{Settings: strings.Fields(settings)}, volume: &volume{}}).flags(contract.Order{}, startSettings{})
		slices.Reverse(flags)
		if got := (Options{Settings: flags}).setting("auto-compaction-retention"); got != want {
			t.Errorf("With %q the retention is %q, want %q.", settings, got, want)
		}
	}
}

// A user's setting that the agent overrides would be accepted, and do nothing.
func TestTheAPIRefusesEveryFlagThatTheAgentSets(t *testing.T) {
	schema, err := os.ReadFile("../../../api/v1alpha1/etcdcluster.go")
	if err != nil {
		t.Fatal(err)
	}
	a := &agent{Options: Options{TLS: true}, volume: &volume{record: record{Recovering: true}}}
	for _, flag := range a.flags(contract.Order{Action: contract.Found, Peers: "a"}, startSettings{})[1:] {
		if name, _, _ := strings.Cut(flag[2:], "="); !strings.Contains(string(schema), "'"+name+"'") {
			t.Errorf("The API accepts the setting %s.", name)
		}
	}
}

func TestAVolumeOfAnEarlierReleaseKeepsItsMark(t *testing.T) {
	root := t.TempDir()
	if err := os.CopyFS(root, os.DirFS("testdata/volume-1")); err != nil {
		t.Fatal(err)
	}
	v, err := openVolume(root)
	if want := (record{Mark: "abcdefghijkl", Filled: true, Recovering: true}); err != nil || v.record != want {
		t.Errorf("Got %+v, %v, want %+v.", v, err, want)
	}
}

func TestASmallVolumeKeepsAShortLog(t *testing.T) {
	for size, want := range map[string]string{"536870912": "1", "2147483648": ""} {
		a := &agent{Options: Options{Volume: t.TempDir(), Files: t.TempDir()}, volume: &volume{}}
		if err := os.WriteFile(a.Files+"/"+contract.SizeFile, []byte(size), 0o600); err != nil {
			t.Fatal(err)
		}
		fixed, err := a.readStartSettings()
		if got := (Options{Settings: a.flags(contract.Order{}, fixed)}).setting("max-wals"); err != nil || got != want {
			t.Errorf("With %s bytes, max-wals is %q, want %q. The error is %v.", size, got, want, err)
		}
	}
}
