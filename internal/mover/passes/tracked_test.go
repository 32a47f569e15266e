package passes

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"stowage.dev/stowage/internal/mover"
	"stowage.dev/stowage/internal/mover/sink"
	"stowage.dev/stowage/internal/mover/track/daemon"
	"stowage.dev/stowage/test/must"
)

func onBoth(t *testing.T, test func(t *testing.T, filesystem string)) {
	t.Parallel()
	for name, filesystem := range map[string]string{"ext4": ext4, "XFS": xfs} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, filesystem)
		})
	}
}

func TestATrackedPassReadsOnlyWhatWasWritten(t *testing.T) {
	onBoth(t, func(t *testing.T, filesystem string) {
		s, _ := trackedOn(t, filesystem, daemon.Daemon{})
		for range 2 {
			s.wantTracked()
		}
		s.sh(`touch db`)
		s.wantRead(1, 1, "")
		s.sh(`fallocate -p -o 1M -l 1M db; fallocate -z -o 4M -l 1M db`)
		s.wantRead(1, 1, "")
		s.sh(`poke 1500000 db; head -c 16K /dev/urandom >>db`)
		s.wantRead(3, 4, "")

		// Nothing flushes this but the final pass.
		s.sh(`poke 7000000 db`)
		settle()
		s.final()
		if spared := s.mover.volumes[0].Counts.SparedBytes.Load(); spared < 6*mib {
			t.Errorf("the final pass spared %d bytes", spared)
		}
		s.wantEqual()
	})
}

func TestAMoverThatIsNotRootIsTracked(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.job.Tracker = newNode(t, daemon.Daemon{}).start().emptyDir
	s.sh(`fill 8M db; chown -R 1001:1001 . $dst`)
	p := s.start(asUser)
	p.awaitPass()
	s.sh(`poke 100 db`)
	p.awaitPass()
	s.sh(`poke 4000000 db`)
	s.wantSuccess(p.stop())
	s.wantEqual()
	if doubt := p.latest.Load().Untracked; doubt != "" {
		t.Errorf("the mover has the doubt %s", doubt)
	}
}

func TestAPassThatIsCutShortLeavesItsChangesToTheNext(t *testing.T) {
	onBoth(t, func(t *testing.T, filesystem string) {
		s, _ := trackedOn(t, filesystem, daemon.Daemon{})
		s.sh(`for i in $(seq 40); do poke $((i * 200000)) db; done`)
		ctx, abandon := context.WithCancel(t.Context())
		s.at(sink.Written, "db", abandon)
		settle()
		if _, err := s.mover.pass(ctx); !errors.Is(err, context.Canceled) {
			t.Fatalf("the pass ended with %v", err)
		}
		s.wantRead(41, 41, "")

		s.sh(`poke 100 db`)
		s.at(sink.Written, "db", func() { s.sh(`poke 200 $dst/db 16`) })
		_, result := s.tryPass()
		s.wantFailure(result, mover.Mismatch)
		s.wantRead(2, 2, "")
	})
}

func TestContentThatComesAndGoesDuringAPassIsNotKept(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ filesystem, before, comes, goes string }{
		"in a hole":         {ext4, `fallocate -p -o 7M -l 512K db`, `poke 7400000 db`, `fallocate -p -o 7M -l 512K db`},
		"in reserved space": {xfs, `fallocate -z -o 7M -l 512K db`, `poke 7400000 db`, `fallocate -z -o 7M -l 512K db`},
		"by reflink":        {xfs, `cp --reflink db ../snapshot$$; ln -s ../snapshot$$ snapshot`, `poke 7400000 db`, `xfs_io -c 'reflink -q snapshot' db`},
		"by shifting":       {ext4, `true`, `fallocate -i -o 7M -l 64K db`, `fallocate -c -o 7M -l 64K db`},
		"as a hole":         {xfs, `cp --reflink db ../snapshot$$; ln -s ../snapshot$$ snapshot`, `fallocate -p -o 7M -l 512K db`, `xfs_io -c 'reflink -q snapshot' db`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := fixtureOn(t, newDirectory(c.filesystem), newDirectory(work))
			s.tracked(daemon.Daemon{})
			s.sh(`fill 8M db; sync db; ` + c.before)
			// This is after the tracker has listed the extents, and before the first read.
			s.at(sink.Asked, "db", func() { s.sh(c.comes) })
			s.pass()
			s.sh(c.goes)
			s.wantRead(1, 160, "")
		})
	}
}

func TestWithoutItsTrackerAMoverReadsWholeAndSaysWhy(t *testing.T) {
	t.Parallel()
	var said atomic.Pointer[mover.Progress]
	s, n := trackedOn(t, xfs, daemon.Daemon{})
	s.mover.Progress = func(p mover.Progress) { said.Store(&p) }
	s.wantTracked()

	n.stop()
	s.wantWhole(mover.NoTracker)
	if doubt := said.Load().Untracked; doubt != mover.NoTracker {
		t.Errorf("the progress has the doubt %q", doubt)
	}
	n.start()
	must.Become(t, "served again", func() bool {
		s.sh(`poke 0 db`)
		return s.pass().doubt == ""
	})
	s.wantTracked()
	if doubt := said.Load().Untracked; doubt != "" {
		t.Errorf("the progress still has the doubt %q", doubt)
	}

	// No pass sees that it was gone.
	n.stop()
	s.sh(`poke 6000000 db; sync db`)
	n.start().awaitSession()
	s.wantWhole(mover.LostWrites)
	s.wantTracked()
}

func TestLostWritesMakeAMoverReadWhole(t *testing.T) {
	t.Parallel()
	s, _ := trackedOn(t, mountLoop(t, "64M", "mkfs.ext4", "-b", "4096"), daemon.Daemon{RingSize: uint32(os.Getpagesize()), CollectPeriod: time.Hour})
	s.wantTracked()
	s.sh(`xfs_io -d -c 'pwrite -q -b 4k 0 1m' -c 'pwrite -q 6m 4k' db`)
	s.wantWhole(mover.LostWrites)
	s.wantTracked()
}

func TestOtherFilesystemsAndLayoutsAreReadWhole(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		mount func(t *testing.T) string
		doubt mover.Doubt
	}{
		"tmpfs": {func(t *testing.T) string { return mountTmpfs(t, "") }, mover.OtherFilesystem},
		"data=journal": {func(t *testing.T) string {
			return mountWith(t, `mkfs.ext4 -q $1; mount -o loop,data=journal $1 $2`)
		}, mover.OtherLayout},
		"data=journal in the superblock": {func(t *testing.T) string {
			return mountWith(t, `mkfs.ext4 -q $1; tune2fs -o journal_data $1; mount -o loop $1 $2`)
		}, mover.OtherLayout},
		"encrypted": {func(t *testing.T) string {
			return mountWith(t, `mkfs.ext4 -q -b 4096 -O encrypt $1; mount -o loop,test_dummy_encryption $1 $2`)
		}, mover.OtherLayout},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, _ := trackedOn(t, c.mount(t), daemon.Daemon{})
			s.wantWhole(c.doubt)
		})
	}
}

// mountWith gives a script an empty image and a mount point.
func mountWith(t *testing.T, script string) string {
	dir := newDirectory(work)
	runScript(t, `truncate -s 64M $1; `+script, dir+".img", dir)
	return dir
}

func TestWritesAreFoundOnAnyKindOfDevice(t *testing.T) {
	t.Parallel()
	// A loop device that is detached while in use goes with its last user.
	for name, script := range map[string]string{
		"a partition": `disk=$(losetup -fP --show $1); trap "losetup -d $disk" EXIT
			addpart $disk 1 34816 90000; mknod $2.dev b $(tr : ' ' </sys/class/block/${disk#/dev/}p1/dev)
			mkfs.ext4 -q -b 4096 $2.dev; mount $2.dev $2`,
		"a device on a device": `lower=$(losetup -f --show $1); trap "losetup -d $lower" EXIT
			upper=$(losetup -f --show -o 3M $lower); trap "losetup -d $upper $lower" EXIT
			mkfs.ext4 -q -b 4096 $upper; mount $upper $2`,
		"small blocks":        `mkfs.ext4 -q -b 1024 $1; mount -o loop $1 $2`,
		"large clusters":      `mkfs.ext4 -q -b 4096 -O bigalloc -C 64K $1; mount -o loop $1 $2`,
		"no extents":          `mkfs.ext4 -q -b 4096 -O ^extent,^64bit $1; mount -o loop $1 $2`,
		"inline data allowed": `mkfs.ext4 -q -b 4096 -O inline_data $1; mount -o loop $1 $2`,
		"sectors of 4 KiB": `disk=$(losetup -f --show -b 4096 $1); trap "losetup -d $disk" EXIT
			mkfs.ext4 -q $disk; mount $disk $2`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, _ := trackedOn(t, mountWith(t, script), daemon.Daemon{})
			s.wantTracked()
		})
	}
}

func TestWritesAreFoundBeyondTheEndThatADeviceHad(t *testing.T) {
	t.Parallel()
	filesystem := mountLoop(t, "300M", "mkfs.xfs")
	s, n := trackedOn(t, filesystem, daemon.Daemon{})
	// Each new directory's files go to the next group of blocks.
	runScript(t, `truncate -s 600M $1.img; losetup -c $(findmnt -no SOURCE $1); xfs_growfs $1; mkdir $1/next{1..4}`, filesystem)
	s.sh(`fill 8M ../next4/db; mv ../next4/db db; sync db`)
	if shift := n.asker("b").ask(s.src+"/db", 0).Extents[0].Shift; shift < 300*mib {
		t.Fatalf("the file is at %d", shift)
	}
	s.pass()
	s.wantTracked()
}

func TestThePredictionRisesAsSoonAsAPassLosesItsTracker(t *testing.T) {
	counts := &sink.Counts{}
	counts.Bytes.Store(mib)
	m := &meter{pass: 5, began: time.Now().Add(-time.Second), totalBytes: 100 * mib, counts: []*sink.Counts{counts}, lastUnlimited: time.Millisecond}
	tracked := m.progress()
	counts.Doubt.Store(new(mover.LostWrites))
	if p := m.progress(); p.Untracked != mover.LostWrites || p.FinalMillis < 99*(tracked.FinalMillis-1) {
		t.Errorf("with a hundredth read, the progress goes from %+v to %+v", tracked, p)
	}
}
