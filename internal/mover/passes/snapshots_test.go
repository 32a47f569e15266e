package passes

import (
	"os"
	"testing"

	"stowage.dev/stowage/internal/mover"
)

// The two shapes that a storage system gives its folder. Each script takes the volume's top directory as $top.
var systemFolders = map[string]string{
	"a filesystem of its own": `mkdir $top/.snapshot; mount -t tmpfs none $top/.snapshot
		mkdir $top/.snapshot/hourly.0; fill 8M $top/.snapshot/hourly.0/old; mount -o remount,ro $top/.snapshot`,
	"a view of the volume for each snapshot": `for view in $top/.snapshot/{hourly,daily}.0; do mkdir -p $view; mount -o bind,ro $top $view; done`,
}

func fixtureWith(t *testing.T, source, destination string) *fixture {
	s := fixtureOn(t, mountTmpfs(t, "size=4M"), mountTmpfs(t, "size=4M"))
	s.source().Root = s.src // The read-only view would not have the mounts below it.
	s.sh(`top=$PWD; ` + source)
	s.sh(`top=$dst; ` + destination)
	return s
}

func (s *fixture) inspect() mover.Result {
	job := s.job
	job.Inspect = true
	return Run(s.Context(), job, Options{})
}

func TestAStorageSystemsSnapshotsAreLeftAlone(t *testing.T) {
	for name, folder := range systemFolders {
		t.Run(name+", in the source", func(t *testing.T) {
			t.Parallel()
			s := fixtureWith(t, folder+"; touch ledger", "")
			s.pass()
			s.final()
			s.wantNames("ledger")
		})
		for where, source := range map[string]string{"the destination": "true", "both": folder} {
			t.Run(name+", in "+where, func(t *testing.T) {
				t.Parallel()
				s := fixtureWith(t, source+"; echo kept >ledger", folder)
				s.wantSuccess(s.inspect())
				s.pass()
				s.final()
				s.sh(`grep kept $dst/ledger; test -d $dst/.snapshot/hourly.0`)
			})
		}
		t.Run(name+", beside a stranger's file", func(t *testing.T) {
			t.Parallel()
			s := fixtureWith(t, "", folder+"; touch $dst/ledger")
			s.wantFailure(s.inspect(), mover.NotEmpty, `it has "ledger"`)
		})
		t.Run(name+", where the user's own would go", func(t *testing.T) {
			t.Parallel()
			s := fixtureWith(t, "mkdir .snapshot; touch .snapshot/mine", folder)
			_, result := s.tryPass()
			s.wantFailure(result, mover.Other, "keeps its snapshots under that name")
		})
	}
}

func TestAUsersOwnSnapshotDirectoryIsData(t *testing.T) {
	for name, build := range map[string]string{
		"with files":         `mkdir -p $top/.snapshot/hourly.0 $top/.zfs/snapshot; touch $top/.snapshot/hourly.0/mine; chmod -R a-w $top/.snapshot`,
		"empty":              `mkdir $top/.snapshot`,
		"a file":             `touch $top/.zfs`,
		"only partly a view": `mkdir -p $top/.snapshot/view; mount -t tmpfs -o mode=755 none $top/.snapshot/view; touch $top/.snapshot/mine`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := fixtureWith(t, build, "")
			s.final()
			s.wantSame(s.src, s.dst)
			s.wantFailure(s.inspect(), mover.NotEmpty, `it has ".`)
		})
	}
}

func TestAWritableFilesystemIsDataUnderAnyName(t *testing.T) {
	for _, mounted := range []string{".snapshots", ".snapshots/nightly"} {
		t.Run(mounted, func(t *testing.T) {
			t.Parallel()
			build := `mkdir -p $top/` + mounted + `; mount -t tmpfs -o mode=755 none $top/` + mounted +
				`; mkdir -p $top/.snapshots/nightly; echo mine >$top/.snapshots/nightly/dump`
			s := fixtureWith(t, build, "")
			s.final()
			s.sh(`grep mine $dst/.snapshots/nightly/dump`)

			occupied := fixtureWith(t, "", build)
			occupied.wantFailure(occupied.inspect(), mover.NotEmpty, `it has ".snapshots"`)
		})
	}
}

func TestTheCopyOfAnEmptySnapshotDirectoryGoesWithTheFirstSnapshot(t *testing.T) {
	s := fixtureWith(t, "mkdir .snapshot", "")
	s.pass()
	s.sh(`mkdir .snapshot/hourly.0; mount -o bind,ro . .snapshot/hourly.0`)
	s.final()
	if names, err := os.ReadDir(s.dst); len(names) > 0 || err != nil {
		t.Errorf("the copy has %v, with the error %v", names, err)
	}
}
