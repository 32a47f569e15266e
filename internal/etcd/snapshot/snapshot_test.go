package snapshot

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"stowage.dev/stowage/internal/etcd/etcdtest"
	"stowage.dev/stowage/test/must"
)

var (
	refused = etcdtest.Refused
	noon    = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)
)

func files(t *testing.T, directory string) (names []string) {
	entries, err := os.ReadDir(directory)
	must.Succeed(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func holding(t *testing.T, names ...string) string {
	directory := t.TempDir()
	for _, name := range names {
		must.Succeed(t, os.WriteFile(filepath.Join(directory, name), nil, 0o600))
	}
	return directory
}

func restore(m *etcdtest.Member, directory, snapshot string) (string, error) {
	return Restore(m.T.Context(), Restoration{
		Directory: directory, Snapshot: snapshot, Scratch: m.T.TempDir(), Member: m.Member, PeerURL: m.PeerURL(), Mark: m.State().Mark, Agent: m.Agent(),
	})
}

func TestBackupAndRestore(t *testing.T) {
	source := etcdtest.New(t, "a")
	etcdtest.Found(source)
	directory := t.TempDir()
	var taken []string
	for i, value := range []string{"first", "second", "third"} {
		source.Put("key", value)
		saved, err := Save(t.Context(), Backup{Cluster: "db", Endpoint: source.Endpoint(), Directory: directory, Keep: 2}, noon.Add(time.Duration(i)*time.Hour))
		must.Succeed(t, err)
		if info, err := os.Stat(filepath.Join(directory, saved.Name)); err != nil || info.Size() != saved.Bytes || saved.Revision != int64(i+2) {
			t.Fatalf("Got %+v for the file %v, %v.", saved, info, err)
		}
		taken = append(taken, saved.Name)
	}
	if got := files(t, directory); !slices.Equal(got, taken[1:]) {
		t.Fatalf("The claim has %v, want the last two of %v.", got, taken)
	}

	for snapshot, want := range map[string]string{"": "third", taken[1]: "second"} {
		t.Run("restoring the "+want, func(t *testing.T) {
			m := etcdtest.New(t, "b")
			_, err := restore(m, directory, snapshot)
			must.Succeed(t, err)
			m.Expect("key", want)
			if roster := m.Roster(); len(roster) != 1 || roster[0].PeerURL != m.PeerURL() || m.Facts().Cluster == source.Facts().Cluster {
				t.Errorf("Got %+v and %+v, want a new cluster of one.", roster, m.Facts())
			}
			m.Use(func(ctx context.Context, client *clientv3.Client) error {
				refused(t, new(<-client.Watch(ctx, "key", clientv3.WithRev(5))).Err(), "compacted")
				return nil
			})
		})
	}
	t.Run("data is never overwritten", func(t *testing.T) {
		source.Put("key", "fourth")
		if _, err := restore(source, directory, ""); err == nil {
			t.Error("The restore succeeds.")
		}
		source.Expect("key", "fourth")
	})
	t.Run("damage is found", func(t *testing.T) {
		whole, err := os.ReadFile(filepath.Join(directory, taken[2]))
		must.Succeed(t, err)
		flipped := slices.Clone(whole)
		flipped[len(whole)/2] ^= 1
		m := etcdtest.New(t, "b")
		for _, content := range [][]byte{flipped, whole[:len(whole)-4096], nil, []byte("notes")} {
			must.Succeed(t, os.WriteFile(filepath.Join(directory, "mine.db"), content, 0o600))
			_, err := restore(m, directory, "mine.db")
			refused(t, err, "mine.db is damaged")
		}
		if !m.State().Empty {
			t.Error("The volume is not empty.")
		}
	})
	t.Run("a failed attempt deletes nothing", func(t *testing.T) {
		before := files(t, directory)
		source.Stop()
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := Save(ctx, Backup{Cluster: "db", Endpoint: source.Endpoint(), Directory: directory, Keep: 1}, noon)
		refused(t, err, "has no quorum")
		if got := files(t, directory); !slices.Equal(got, before) {
			t.Errorf("The claim has %v, and had %v.", got, before)
		}
	})
}

func TestPruningTouchesOnlyThisCluster(t *testing.T) {
	latest := name{cluster: "db", id: "a1", taken: noon}
	others := []string{
		latest.String(), "db-20260101T000000Z-b2.db", "db-2-20260101T000000Z-a1.db", "db-20260101T000000Z-a1.db.copy", "notes.db",
		"other-20260101T000000Z-a1.db.part",
	}
	directory := holding(t, append(others, "db-20260101T000000Z-a1.db", "db-20990101T000000Z-a1.db", "db-20260101T000000Z-a1.db.part")...)
	must.Succeed(t, sweep(directory, "db", time.Now()))
	if got := files(t, directory); len(got) != len(others)+3 {
		t.Fatalf("A part that may be in use is gone: %v.", got)
	}
	must.Succeed(t, sweep(directory, "db", time.Now().Add(2*abandonedAfter)))
	must.Succeed(t, prune(directory, latest, 1))
	if got := files(t, directory); !slices.Equal(got, slices.Sorted(slices.Values(others))) {
		t.Errorf("The claim has %v, want %v.", got, others)
	}
}

func TestChoosingASnapshot(t *testing.T) {
	const old, latest, foreign = "db-20260101T000000Z-a1.db", "db-20260102T000000Z-a1.db", "db-20260103T000000Z-b2.db"
	for name, c := range map[string]struct {
		files        []string
		wanted, want string
	}{
		"the latest":       {[]string{old, latest, "db-20260105T000000Z-a1.db.part"}, "", latest},
		"a named one":      {[]string{old, latest, foreign}, old, old},
		"several clusters": {[]string{old, foreign}, "", "several clusters, so one has to be named; the latest are " + old + ", " + foreign},
		"a wrong name":     {[]string{old}, "typo.db", "no snapshot typo.db; the latest are " + old},
		"none":             {[]string{"notes"}, "", "has none"},
	} {
		got, err := choose(holding(t, c.files...), c.wanted)
		if got != c.want && (err == nil || !strings.Contains(err.Error(), c.want) || slices.Contains(c.files, c.want)) {
			t.Errorf("%s: got %q, %v, want %q.", name, got, err, c.want)
		}
	}
}
