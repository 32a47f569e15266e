package server

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"stowage.dev/stowage/test/must"
)

// silentAddress drops connections to its bus port unanswered, as the address of a pod that is gone does.
func silentAddress(t *testing.T) string {
	ip := anyLoopback()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	must.Succeed(t, err)
	t.Cleanup(func() { syscall.Close(socket) })
	must.Succeed(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: netip.MustParseAddr(ip).As4(), Port: BusPort}))
	must.Succeed(t, syscall.Listen(socket, 0))
	filler, err := net.Dial("tcp", net.JoinHostPort(ip, strconv.Itoa(BusPort)))
	must.Succeed(t, err)
	t.Cleanup(func() { filler.Close() })
	return ip
}

// A server calls a link connected from the moment that it begins to dial, and sends no ping until it gets through.
func TestARestartedServerHasNotHeardASilentPeer(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		me, peer, path := strings.Repeat("a", 40), strings.Repeat("b", 40), filepath.Join(t.TempDir(), "nodes.conf")
		must.Succeed(t, os.WriteFile(path, fmt.Appendf(nil, "%s :0@0 myself,master - 0 0 1 connected 0-99\n"+
			"%s %s:6379@16379 master - 0 1798304142000 2 connected 100-16383\nvars currentEpoch 2 lastVoteEpoch 0\n", me, peer, silentAddress(t)), 0o600))
		s := r.start(t, "--cluster-config-file", path)
		for range 30 {
			if node, known := s.facts().View.Find(peer); !known || node.Heard {
				t.Fatalf("A peer that has never answered is %+v.", node)
			}
			time.Sleep(10 * time.Millisecond)
		}
	})
}
