package server

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"stowage.dev/stowage/test/must"
)

// impostor answers every command with the same bytes.
func impostor(t *testing.T, reply string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		for request := make([]byte, 4096); err == nil; {
			var count int
			if count, err = conn.Read(request); err == nil {
				_, err = io.WriteString(conn, strings.Repeat(reply, bytes.Count(request[:count], []byte("*"))))
			}
		}
	}()
	return listener.Addr().String()
}

func TestNoReplyCrashesTheCaller(t *testing.T) {
	for reply, want := range map[string]error{
		"$-2\r\n": errNotRESP2, "*-2\r\n": errNotRESP2, "$?\r\n": errNotRESP2, ">1\r\n+a\r\n": errNotRESP2, "HTTP/1.1 400\r\n": errNotRESP2,
		"$999999999999999999\r\n": errTooLong, "*1000000\r\n": errTooLong, strings.Repeat("*1\r\n", 1<<18): errTooLong,
		"+OK\r\n+OK\r\n": errUnasked,
		// These are of the wrong type, and give any error.
		":1\r\n": nil, "*1\r\n*-1\r\n": nil, "+OK\r\n": nil,
	} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		err := With(ctx, "tcp", impostor(t, reply), Login{User: "a", Password: "b"}, func(conn *Conn) error {
			_, err := conn.Observe(ctx)
			return err
		})
		if cancel(); err == nil || (want != nil && !errors.Is(err, want)) {
			t.Errorf("The reply %.30q gives %v, want %v.", reply, err, want)
		}
	}
}

func TestFramesAreFollowedHoweverTheyAreCut(t *testing.T) {
	const three = "*3\r\n$4\r\n\r\n*9\r\n$-1\r\n*1\r\n$0\r\n\r\n-ERR a\r\n*0\r\n"
	for cut := range three {
		var f frames
		if err := errors.Join(f.follow([]byte(three[:cut])), f.follow([]byte(three[cut:]))); err != nil || f.messages != 3 || f.elements+f.bytes != 0 {
			t.Errorf("Cut at %d, got %+v and %v.", cut, f, err)
		}
	}
}
