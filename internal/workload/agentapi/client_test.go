package agentapi_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	etcd "stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/kit/certificate"
	"stowage.dev/stowage/internal/report"
	valkey "stowage.dev/stowage/internal/valkey/contract"
	vault "stowage.dev/stowage/internal/vault/contract"
	"stowage.dev/stowage/test/must"
)

// state would do for every kind of agent.
const state = `{"namespace": "shop", "member": "db-0"}`

// visit is one request of the operator's, seen from the pod.
type visit struct {
	net.Conn
	// security is nil for an agent without TLS.
	security *tls.Config
	giveUp   func()
	outcome  chan error
}

// loopback is an address for one agent, as the ports are fixed.
func loopback() string {
	return fmt.Sprintf("127.%d.%d.%d", 192+rand.IntN(60), rand.IntN(256), 1+rand.IntN(254))
}

// forEachAgent has the operator ask each kind for its state.
func forEachAgent(t *testing.T, answer func(*testing.T, visit)) {
	mutual := must.Get(vault.MutualTLS(must.Get(certificate.RenewAuthority(certificate.Bundle{}, "agent", time.Now()))))
	for name, kind := range map[string]struct {
		port     int
		security *tls.Config
		ask      func(ctx context.Context, ip string) error
	}{
		"valkey": {valkey.AgentPort, nil, func(ctx context.Context, ip string) error {
			_, err := valkey.AskAgent(ctx, ip, "shop", "db-0")
			return err
		}},
		"etcd": {etcd.AgentPort, mutual, func(ctx context.Context, ip string) error {
			_, err := etcd.Agent{Host: ip, TLS: mutual}.State(ctx, "shop", "db-0")
			return err
		}},
		"vault": {vault.AgentPort, mutual, func(ctx context.Context, ip string) error {
			_, err := vault.Agent{IP: ip, Pod: "uid", TLS: mutual}.State(ctx)
			return err
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ip := loopback()
			listener := must.Get(net.Listen("tcp", net.JoinHostPort(ip, strconv.Itoa(kind.port))))
			defer listener.Close()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			outcome := make(chan error, 1)
			go func() { outcome <- kind.ask(ctx, ip) }()
			conn := must.Get(listener.Accept())
			defer conn.Close()
			if err := conn.SetDeadline(time.Now().Add(30 * time.Second)); err != nil {
				t.Fatal(err)
			}
			answer(t, visit{Conn: conn, security: kind.security, giveUp: cancel, outcome: outcome})
		})
	}
}

// reply reads the request, and writes an answer for as long as the operator listens.
func (v visit) reply(head string, body io.Reader) (written int64, outcome error) {
	conn := v.Conn
	if v.security != nil {
		conn = tls.Server(conn, v.security)
	}
	must.Get(http.ReadRequest(bufio.NewReader(conn)))
	written, _ = io.Copy(conn, io.MultiReader(strings.NewReader("HTTP/1.1 "+head+"\r\n\r\n"), body))
	conn.Close()
	return written, <-v.outcome
}

func TestAnAgentIsHeard(t *testing.T) {
	forEachAgent(t, func(t *testing.T, v visit) {
		if _, err := v.reply("200 OK", strings.NewReader(state)); err != nil {
			t.Error(err)
		}
	})
}

func TestASilentAgentKeepsNoConnection(t *testing.T) {
	forEachAgent(t, func(t *testing.T, v visit) {
		must.Get(v.Read(make([]byte, 1)))
		v.giveUp()
		if _, err := io.Copy(io.Discard, v); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Error("The connection outlives its request.")
		}
	})
}

func TestAHugeHeaderIsNotRead(t *testing.T) {
	forEachAgent(t, func(t *testing.T, v visit) {
		if _, err := v.reply("200 OK\r\nPadding: "+strings.Repeat("a", 1<<20), strings.NewReader(state)); err == nil {
			t.Error("It is accepted.")
		}
	})
}

type spaces struct{}

func (spaces) Read(data []byte) (int, error) { return copy(data, strings.Repeat(" ", len(data))), nil }

func TestAnEndlessAnswerIsCutOff(t *testing.T) {
	const beyondAnyBuffer = 128 << 20
	forEachAgent(t, func(t *testing.T, v visit) {
		if written, err := v.reply("200 OK", io.LimitReader(spaces{}, beyondAnyBuffer)); err == nil || written >= beyondAnyBuffer {
			t.Errorf("After %d bytes, got %v.", written, err)
		}
	})
}

func TestNoRedirectIsFollowed(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("A redirect was followed.") }))
	t.Cleanup(elsewhere.Close)
	forEachAgent(t, func(t *testing.T, v visit) {
		if _, err := v.reply("307 Temporary Redirect\r\nLocation: "+elsewhere.URL, http.NoBody); err == nil {
			t.Error("It is taken for a state.")
		}
	})
}

func TestAFailureIsNotTakenForAState(t *testing.T) {
	forEachAgent(t, func(t *testing.T, v visit) {
		if _, err := v.reply("503 Service Unavailable", strings.NewReader(state)); err == nil {
			t.Error("It is.")
		}
	})
}

func TestAFailureWithNoWordsNamesItsStatus(t *testing.T) {
	forEachAgent(t, func(t *testing.T, v visit) {
		if _, err := v.reply("502 Bad Gateway", http.NoBody); err == nil || !strings.Contains(err.Error(), "Bad Gateway") {
			t.Errorf("Got %q.", err)
		}
	})
}

// An error goes into a status, which would be written again for each new port.
func TestAnErrorHasNoLocalPort(t *testing.T) {
	forEachAgent(t, func(t *testing.T, v visit) {
		must.Get(v.Read(make([]byte, 1)))
		must.Succeed(t, v.Conn.(*net.TCPConn).SetLinger(0), v.Close())
		if err := <-v.outcome; !errors.Is(err, syscall.ECONNRESET) || strings.Contains(report.Quote(err), v.RemoteAddr().String()) {
			t.Errorf("Got %v.", err)
		}
	})
}
