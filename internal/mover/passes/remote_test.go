package passes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"stowage.dev/stowage/internal/mover"
	"stowage.dev/stowage/internal/mover/keys"
	"stowage.dev/stowage/internal/mover/remote"
	"stowage.dev/stowage/internal/mover/sink"
	"stowage.dev/stowage/test/must"
)

// carriedBy is what a sink receives during some work.
func (s *fixture) carriedBy(work func()) int64 {
	s.started()
	before := s.network.carried.Load()
	work()
	return s.network.carried.Load() - before
}

func TestRemoteCopyResumesWithoutSendingAgainWhatHasArrived(t *testing.T) {
	const size = 24 * mib
	for files, build := range map[string]string{
		"a large file": `fill 24M f`, "small files": `head -c 24M /dev/urandom | split -b 64K`, "files in between": `head -c 24M /dev/urandom | split -b 1M`,
	} {
		for fault, inflict := range map[string]func(*fixture){
			"a broken connection": func(*fixture) {},
			"a restarted source":  func(s *fixture) { s.stopSource(); s.needSource() },
			"a restarted sink":    (*fixture).restartSink,
		} {
			t.Run(files+"/"+fault, func(t *testing.T) {
				s := remoteFixture(t)
				defer s.sh(`rm -r ./* $dst/*`)
				s.sh(build)
				settle()
				var written atomic.Int64
				s.started().sink.Reached = func(step sink.Step, _ string) {
					if step == sink.Written && written.Add(1) == size/2/min(s.stat(s.src, firstName(s.src)).Size, mib) {
						s.network.cut()
					}
				}
				if _, err := s.mover.pass(t.Context()); !errors.Is(err, remote.ErrLost) {
					t.Fatalf("the pass ended with %v", err)
				}
				inflict(s)
				// It also has to be resumed in a final pass, which follows at once if the application has stopped.
				if again := s.carriedBy(func() { s.final() }); again > size/2+size/50 {
					t.Errorf("%d bytes were sent after half of %d had arrived", again, size)
				}
				s.wantEqual()
			})
		}
	}
}

func firstName(dir string) string { return must.Get(os.ReadDir(dir))[0].Name() }

func TestRemoteFinalPassSendsOnlyWhatDiffers(t *testing.T) {
	s := remoteFixture(t)
	s.sh(`fill 16M large; fill 2M medium; fill 200K small; mkdir d; fill 200K d/renamed; fill 200K linked
		for i in {1..9}; do ln linked link$i; done; truncate -s 1T sparse; poke 5G sparse 4K`)
	if sent, data := s.carriedBy(func() { s.pass() }), int64(18*mib+604*kib); sent < data || sent > data+100*kib {
		t.Errorf("the first pass sent %d bytes for %d", sent, data)
	}
	s.sh(`poke 3M large 9; poke 1M medium 9; touch small sparse linked; mv d/renamed .; rm sparse`)
	if sent := s.carriedBy(func() { s.final() }); sent < 16*kib || sent > 96*kib {
		t.Errorf("the final pass sent %d bytes for two blocks, and the sums of 18 MiB", sent)
	}
	s.wantEqual()
}

func TestRemoteEntriesCostNoRequestEach(t *testing.T) {
	const entries = 2500
	for name, pathOf := range map[string]func(i int) string{
		"one directory":      func(i int) string { return fmt.Sprint("d/", i) },
		"a directory each":   func(i int) string { return fmt.Sprint("d/", i, "/f") },
		"nested directories": func(i int) string { return "d/" + strings.Join(strings.Split(fmt.Sprintf("%06o", i), ""), "/") },
	} {
		t.Run(name, func(t *testing.T) {
			s := remoteFixture(t)
			s.dst = mountTmpfs(t, "size=64M")
			s.volume().Destination = s.dst
			each := func(do func(i int, file string) error) func() {
				return func() {
					for i := range entries {
						must.Succeed(t, do(i, filepath.Join(s.src, pathOf(i))))
					}
				}
			}
			s.started()
			for _, step := range []struct {
				name   string
				change func()
			}{
				{"new", each(func(i int, file string) error {
					if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil || i%10 == 0 {
						return errors.Join(err, os.Symlink("target", file))
					}
					return os.WriteFile(file, []byte(file), 0o644)
				})},
				{"untouched", func() {}},
				{"renamed", each(func(_ int, file string) error { return os.Rename(file, file+"x") })},
				{"moved", func() { s.sh(`mkdir e; mv d/* e`) }},
			} {
				step.change()
				before := s.network.requests.Load()
				s.pass()
				// A request takes about three records.
				if records := s.network.requests.Load() - before; records > entries/4 {
					t.Errorf("the sink sent %d records for %d %s files", records, entries, step.name)
				}
			}
			s.wantEqual()
		})
	}
}

func TestRemoteFileWithManyHolesKeepsThem(t *testing.T) {
	s := remoteFixture(t)
	file := must.Get(os.Create(filepath.Join(s.src, "f")))
	defer file.Close()
	const pages = 2100
	for i := range int64(pages) {
		must.Get(file.WriteAt([]byte{1}, i*8*kib))
	}
	if sent := s.carriedBy(func() { s.final() }); sent > pages*5*kib {
		t.Errorf("%d bytes were sent", sent)
	}
	if s.wantEqual(); s.stat(s.dst, "f").Blocks*512 > pages*5*kib {
		t.Errorf("the copy has %d sectors", s.stat(s.dst, "f").Blocks)
	}
}

func TestRemoteCopyCompressesOnASlowNetwork(t *testing.T) {
	s := remoteFixture(t)
	defer s.sh(`rm f $dst/f`)
	s.sh(`yes "a line that repeats" | head -c 48M >f`)
	s.started()
	s.network.rate.Store(8 * mib)
	if sent := s.carriedBy(func() { s.final() }); sent > 32*mib {
		t.Errorf("%d bytes were sent", sent)
	}
	s.wantEqual()
}

func TestRemoteBandwidthHoldsForWhatIsFetchedAhead(t *testing.T) {
	s := remoteFixture(t)
	s.sh(`head -c 4M /dev/urandom | split -b 16K; fill 4M large`)
	s.job.Bandwidth = 1
	ctx, stop := context.WithCancel(t.Context())
	s.options.Progress = func(mover.Progress) {
		if sent := s.network.carried.Load(); ctx.Err() == nil && sent > sink.ChunkSize+100*kib {
			t.Errorf("%d bytes were sent in the first second", sent)
		}
		stop()
	}
	s.wantSuccess(s.run(ctx))
	s.wantEqual()
}

func TestRemoteHalvesAreReadyOnlyWhileTheyHearEachOther(t *testing.T) {
	s := remoteFixture(t)
	s.sh(`fill 9 a`)
	var sinkReady, sourceReady atomic.Bool
	s.options.silence, s.options.Ready = time.Second, sinkReady.Store
	s.sourceHalf = s.startSourceWith(s.sourceJob(), Options{silence: time.Second, Ready: sourceReady.Store})
	await := func(ready bool) {
		for sinkReady.Load() != ready || sourceReady.Load() != ready {
			time.Sleep(5 * time.Millisecond)
		}
	}
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan mover.Result)
	go func() { ended <- s.run(ctx) }()
	await(true)
	s.network.silent.Store(true)
	await(false)
	s.sh(`fill 9 b`)
	s.network.silent.Store(false)
	s.network.cut()
	await(true)
	s.wantEqual()
	s.network.silent.Store(true)
	stop()
	if result := <-ended; !result.FinalBegan.IsZero() {
		t.Errorf("the result is %+v", result)
	} else {
		s.wantFailure(result, mover.Other, "no source")
	}
}

func TestRemoteFinalPassThatLosesItsSource(t *testing.T) {
	t.Run("begins again if that comes back", func(t *testing.T) {
		s := remoteFixture(t)
		s.sh(`fill 3M f; fill 9 g`)
		s.at(sink.Written, "f", func() { s.network.cut() })
		s.final()
		s.wantEqual()
	})
	t.Run("still notices a writer", func(t *testing.T) {
		s := remoteFixture(t)
		s.sh(`fill 3M f`)
		s.at(sink.Written, "f", func() { settle(); s.sh(`poke 0 f`); s.network.cut() })
		s.wantFailure(s.tryFinal(), mover.Other, "changed during the final copy")
	})
	t.Run("fails if that stays away, though all has arrived", func(t *testing.T) {
		s := remoteFixture(t)
		s.pass()
		s.mover.silence = 100 * time.Millisecond
		s.sh(`fill 9 f`)
		s.at(sink.Written, "f", s.stopSource)
		s.wantFailure(s.tryFinal(), mover.Other, "no source")
	})
	t.Run("gives up on a network that keeps breaking", func(t *testing.T) {
		s := remoteFixture(t)
		s.sh(`fill 9 f`)
		s.started().sink.Reached = func(sink.Step, string) { s.network.cut() }
		s.wantFailure(s.tryFinal(), mover.Other, remote.ErrLost.Error())
	})
}

func TestRemoteSourceEndsWithItsSinksResult(t *testing.T) {
	for name, c := range map[string]struct {
		build string
		want  mover.Failure
	}{"a success": {`fill 9 f`, ""}, "a failure": {`fill 2M f`, mover.DoesNotFit}} {
		t.Run(name, func(t *testing.T) {
			s := remoteFixture(t)
			s.volume().Destination, s.options.silence = mountTmpfs(t, "size=1M"), time.Minute
			s.sh(c.build)
			result := s.run(stopped())
			<-s.sourceHalf.ended
			heard := s.sourceHalf.result
			if result.Failure != c.want || !result.RootOnly || !heard.FinalBegan.Equal(result.FinalBegan) {
				t.Errorf("the sink ended with %+v, and the source with %+v", result, heard)
			}
			if heard.FinalBegan = result.FinalBegan; !reflect.DeepEqual(heard, result) {
				t.Errorf("the sink ended with %+v, and the source with %+v", result, heard)
			}
		})
	}
}

func TestRemoteSourceThatIsStoppedEndsAlone(t *testing.T) {
	s := remoteFixture(t)
	s.sh(`fill 9 a`)
	p := s.start(asRoot)
	if !p.awaitReady() || !p.sourceProcess.awaitReady() {
		t.Fatal(p.result())
	}
	must.Succeed(t, p.sourceProcess.command.Process.Signal(syscall.SIGTERM))
	s.wantFailure(p.sourceProcess.result(), mover.Other, "stopped before its sink")
	p.await(func() bool { return p.probe() == http.StatusServiceUnavailable })
	s.sh(`fill 9 b`)
	s.startProcess(s.sourceJob(), asRoot)
	p.awaitReady()
	s.wantEqual()
	s.wantSuccess(p.stop())
}

// lines tells of each write.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func TestRemoteSinkTakesOnlyItsOwnSource(t *testing.T) {
	s := remoteFixture(t)
	s.sh(`fill 9 own`)
	s.pass()
	other := fixtureOn(t, newDirectory(work), s.dst)
	other.sh(`fill 9 foreign`)
	// This one believes the sink, so it is the sink that has to refuse.
	foreign := writeKeys()[keys.Source]
	must.Succeed(t, command("cp", filepath.Join(changeKeys()[keys.Source], keys.AuthorityFile), foreign))
	for _, directory := range []string{foreign, changeKeys()[keys.Operator], changeKeys()[keys.Sink]} {
		job, refusals := other.job, make(lines, 1)
		job.Remote = &mover.Remote{Dial: s.sinkAddress, Keys: directory}
		impostor := s.startSourceWith(job, Options{Log: refusals, Ready: func(bool) { t.Errorf("the keys in %s were taken", directory) }})
		<-refusals
		impostor.stop()
	}
	select {
	case <-s.mover.supply.Lost():
		t.Error("the sink dropped its own source")
	default:
	}

	// More strangers than the sink waits for keep nobody out, and the first of them has had to go.
	var strangers []net.Conn
	for range 40 {
		strangers = append(strangers, must.Get(net.Dial("tcp", s.sinkAddress)))
		defer strangers[len(strangers)-1].Close()
	}
	must.Get(io.ReadAll(strangers[0]))
	s.network.cut()
	s.final()
	s.wantEqual()
}

func TestRemoteSourceServesOnlyItsOwnSink(t *testing.T) {
	s := remoteFixture(t)
	s.sh(`fill 9 secret`)
	job, refusals := s.sinkJob(), make(lines, 1)
	job.Remote.Keys = writeKeys()[keys.Sink]
	must.Succeed(t, command("cp", filepath.Join(changeKeys()[keys.Sink], keys.AuthorityFile), job.Remote.Keys))
	impostor := must.Get(newCopier(job, Options{silence: 100 * time.Millisecond}))
	defer impostor.close(mover.Result{})
	s.startSourceWith(s.sourceJob(), Options{Log: refusals})
	if refusal := <-refusals; !strings.Contains(refusal, "certificate") {
		t.Errorf("the source says %q", refusal)
	}
	s.wantFailure(impostor.finish(t.Context()), mover.Other, "no source")
	s.wantNames()
}

func TestRemoteHalvesNeedTheSameSources(t *testing.T) {
	s := remoteFixture(t)
	job := s.sourceJob()
	job.Volumes = newFixture(t).job.Volumes
	s.sourceHalf = s.startSourceWith(job, Options{})
	s.wantFailure(s.run(t.Context()), mover.Other, "other sources")
}
