package remote

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/internal/mover/failure"
	"stowage.dev/stowage/internal/mover/tree"
	"stowage.dev/stowage/internal/mover/wire"
	"stowage.dev/stowage/test/must"
)

func TestTimestampsAreJudgedByTheSourcesClock(t *testing.T) {
	for name, skew := range map[string]time.Duration{"ahead": time.Hour, "behind": -time.Hour} {
		t.Run(name, func(t *testing.T) {
			m := &memory{top: folder(map[string]*inode{}), now: time.Now().Add(skew).Unix()}
			for name, age := range map[string]int64{"old": 60, "recent": 1, "late": -1} {
				m.top.children[name] = newInode(unix.S_IFREG, nil)
				m.top.children[name].stat.Ctim.Sec = m.now - age
			}
			r, top, err := openWalk(t.Context(), connect(t, m).Sources(0), time.Now())
			must.Succeed(t, err)
			defer r.Close()
			verdicts := map[string]string{}
			must.Succeed(t, top.List(func(names []string) bool {
				for _, name := range names {
					var stat unix.Stat_t
					late := errors.Is(top.Stat(name, &stat), failure.ErrChanged) || r.ChangedTooLate(&stat)
					verdicts[name] = fmt.Sprint("late: ", late, ", trusted: ", r.TrustedStamp(&stat) != tree.Unknown)
				}
				return true
			}))
			want := map[string]string{"old": "late: false, trusted: true", "recent": "late: false, trusted: false", "late": "late: true, trusted: false"}
			if !reflect.DeepEqual(verdicts, want) {
				t.Errorf("got %q", verdicts)
			}
		})
	}
}

func TestAStatAndASumAreTheSameOnEveryProcessor(t *testing.T) {
	native := unix.Stat_t{
		Dev: 1, Ino: 1 << 40, Nlink: 3, Rdev: 4, Mode: unix.S_IFREG | 0o644, Uid: 5, Gid: 6, Size: 7, Blocks: 8,
		Atim: unix.Timespec{Sec: -9, Nsec: 10}, Mtim: unix.Timespec{Sec: 11, Nsec: 12}, Ctim: unix.Timespec{Sec: 13, Nsec: 14},
	}
	portable := statOf(&native)
	const want = "0000001d8c011b000001000000000003041981a40506070882280a820b0c820d0e"
	if have := hex.EncodeToString(encoded(portable)); have != want || portable.native() != native {
		t.Errorf("it is sent as %s, and arrives as %+v", have, portable.native())
	}
	if have := fmt.Sprintf("%x %x", tree.StampOf(&native), tree.Seed(1).Sum(make([]byte, 4096))); have != "3ee834a42fc68236 {d50bb48e79874b4 eca1fdafb7b0bd2a}" {
		t.Errorf("the stamp and the sum are %s", have)
	}
}

func TestATreeWithNoEndFailsWithinItsMemory(t *testing.T) {
	endless := folder(map[string]*inode{})
	for i := range 900 {
		endless.children[fmt.Sprint(i, strings.Repeat("x", 4000))] = newInode(unix.S_IFREG, nil)
	}
	endless.children["!"] = endless
	if err := readAll(t.Context(), connect(t, &memory{top: endless}).Sources(0)); !errors.Is(err, errTooMuch) {
		t.Errorf("the walk ended with %v", err)
	}
}

func TestASourceKeepsNothingOpen(t *testing.T) {
	m := sample()
	m.top.children["many"] = emptyFiles(3 * maxItems)
	l := connect(t, m)
	must.Succeed(t, readAll(t.Context(), l.Sources(0)))
	must.Become(t, "all closed after a walk", func() bool { return m.open.Load() == 0 })

	r, top, err := openWalk(t.Context(), l.Sources(0), time.Time{})
	must.Succeed(t, err)
	defer r.Close()
	for range maxOpenFiles {
		must.Get(top.OpenFile("large", &m.top.children["large"].stat))
	}
	if open := m.open.Load(); open != 1+maxOpenFiles {
		t.Errorf("the source has %d open", open)
	}
	l.joined.lose()
	must.Become(t, "all closed after a loss", func() bool { return m.open.Load() == 0 })
}

func TestASourceRefusesAPathThatLeavesItsVolume(t *testing.T) {
	l := connect(t, sample())
	r, _, err := openWalk(t.Context(), l.Sources(0), time.Time{})
	must.Succeed(t, err)
	defer r.Close()
	for _, path := range []string{"..", "d/../..", "/etc", "d//x", "./d"} {
		_, err := ask[recheckAnswer](t.Context(), l.joined, opRecheck, &recheckRequest{r.walk, []seen{{Path: path}}})
		refusals := []error{err}
		for _, op := range []operation{opList, opPages, opSmall, opOpen} {
			_, err := ask[status](t.Context(), l.joined, op, &itemsRequest{Walk: r.walk, Items: []item{{Path: path, Stat: stat{Mode: unix.S_IFREG}}}})
			refusals = append(refusals, err)
		}
		for _, err := range refusals {
			if !strings.Contains(fmt.Sprint(err), "invalid: the name") {
				t.Errorf("%q: %v", path, err)
			}
		}
	}
}

func TestChangesArriveWholeAndInOrder(t *testing.T) {
	spans := func(count int64) (all []tree.Span) {
		for i := range count {
			all = append(all, tree.Span{From: 2 * i, To: 2*i + 1})
		}
		return all
	}
	for name, c := range map[string]struct {
		changes tree.Changes
		want    error
	}{
		"none":             {tree.Changes{Version: 7, Known: true}, nil},
		"a full message":   {tree.Changes{Spans: spans(maxItems)}, nil},
		"the most":         {tree.Changes{Spans: spans(tree.MaxChanges)}, nil},
		"too many":         {tree.Changes{Spans: spans(tree.MaxChanges + 1)}, wire.ErrInvalid},
		"out of order":     {tree.Changes{Spans: append(spans(2), spans(1)...)}, wire.ErrInvalid},
		"an unknown doubt": {tree.Changes{Doubt: "x"}, wire.ErrInvalid},
	} {
		t.Run(name, func(t *testing.T) {
			m := sample()
			large := m.top.children["large"]
			large.changes = c.changes
			r, top, err := openWalk(t.Context(), connect(t, m).Sources(0), time.Time{})
			must.Succeed(t, err)
			defer r.Close()
			have, err := must.Get(top.OpenFile("large", &large.stat)).Changes(1)
			if !errors.Is(err, c.want) || err == nil && !reflect.DeepEqual(have, c.changes) {
				t.Errorf("got %d spans and %v", len(have.Spans), err)
			}
		})
	}
}

func TestContentThatLacksItsSumIsRefused(t *testing.T) {
	c := tree.WholeFile(make([]byte, 4), 1, tree.Sum{})
	var answer bytes.Buffer
	must.Succeed(t, wire.Send(&answer, &readAnswer{Sums: []tree.Sum{c.Seed.Sum([]byte("read"))}}))
	for content, want := range map[string]error{"read": nil, "sent": wire.ErrInvalid, "re": io.ErrUnexpectedEOF, "read on": wire.ErrInvalid} {
		if err := receiveChunks(&answers{Unpacker: wire.Unpacker{From: inBlocks([]byte(answer.String() + content))}}, []*tree.Chunk{c}); !errors.Is(err, want) {
			t.Errorf("%q: %v", content, err)
		}
	}
}
