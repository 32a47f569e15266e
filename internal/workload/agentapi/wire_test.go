package agentapi_test

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	etcd "stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/kit/certificate"
	valkey "stowage.dev/stowage/internal/valkey/contract"
	vault "stowage.dev/stowage/internal/vault/contract"
	"stowage.dev/stowage/internal/workload/agentapi"
	"stowage.dev/stowage/test/must"
)

type none = agentapi.None

func second[T any](_ T, err error) error { return err }

// Running pods keep the agent of an earlier release, so these requests never change.
func TestWhatTheOperatorSends(t *testing.T) {
	ctx, ip := t.Context(), loopback()
	mutual := must.Get(vault.MutualTLS(must.Get(vault.NewIdentity(time.Now()))))
	member, node := etcd.Agent{Host: ip}, vault.Agent{IP: ip, Pod: "uid", TLS: mutual}
	for _, c := range []struct {
		port int
		want string
		call func() error
	}{
		{6380, "GET /state ", func() error { return second(valkey.AskAgent(ctx, ip, "shop", "db-0")) }},
		{2382, "GET /state ", func() error { return second(member.State(ctx, "shop", "db-0")) }},
		{2382, `POST /order {"mark":"m","action":"Found","peers":"p","token":"t"}`, func() error {
			return member.Order(ctx, etcd.Order{Mark: "m", Action: etcd.Found, Peers: "p", Token: "t"})
		}},
		{2382, "PUT /seed/a%2Fb tar", func() error { return member.Seed(ctx, "a/b", strings.NewReader("tar")) }},
		{8202, "GET /uid/state? ", func() error { return second(node.State(ctx)) }},
		{8202, "GET /uid/state?audit=%2Fa&audit=%2Fb ", func() error { return second(node.State(ctx, "/a", "/b")) }},
		{8202, `POST /uid/init {"shares":5,"threshold":3}`, func() error { return node.Initialize(ctx, vault.Split{Shares: 5, Threshold: 3}) }},
		{8202, "GET /uid/keys ", func() error { return second(node.Keys(ctx)) }},
		{8202, "DELETE /uid/keys ", func() error { return node.Forget(ctx) }},
		{8202, `POST /uid/unseal ["a","b"]`, func() error { return node.Unseal(ctx, []string{"a", "b"}) }},
	} {
		listener := must.Get(net.Listen("tcp", net.JoinHostPort(ip, strconv.Itoa(c.port))))
		if c.port == 8202 {
			listener = tls.NewListener(listener, mutual)
		}
		outcome := make(chan error)
		go func() { outcome <- c.call() }()
		conn := must.Get(listener.Accept())
		request := must.Get(http.ReadRequest(bufio.NewReader(conn)))
		if got := fmt.Sprintf("%s %s %s", request.Method, request.RequestURI, must.Get(io.ReadAll(request.Body))); got != c.want {
			t.Errorf("Got %q, want %q.", got, c.want)
		}
		must.Get(io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n"+state))
		must.Succeed(t, conn.Close(), listener.Close(), <-outcome)
	}
}

func TestVaultsKeysAreNeverSentInTheClear(t *testing.T) {
	server := &agentapi.Server{Protocol: vault.Protocol, Prefix: "/uid"}
	vault.PostUnseal.Handle(server, func(context.Context, []string) (none, error) { return none{}, nil })
	serveDuring(t, server, func() {
		if (vault.Agent{IP: server.Host, Pod: "uid"}).Unseal(t.Context(), []string{"key"}) == nil {
			t.Error("They are.")
		}
	})
}

func serveDuring(t *testing.T, server *agentapi.Server, test func()) {
	server.Host, server.Log = loopback(), slog.New(slog.NewTextHandler(t.Output(), nil))
	must.Succeed(t, server.ServeDuring(t.Context(), func(context.Context) error { test(); return nil }))
}

// answer is a status with its body, or "refused".
func answer(t *testing.T, server *agentapi.Server, security *tls.Config, method, path, body string) string {
	request := must.Get(http.NewRequestWithContext(t.Context(), method, agentapi.URL(security != nil, server.Host, server.Port)+path, strings.NewReader(body)))
	response, err := (&http.Transport{TLSClientConfig: security, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "refused"
	}
	defer response.Body.Close()
	return strings.TrimSpace(fmt.Sprintf("%d %s", response.StatusCode, must.Get(io.ReadAll(response.Body))))
}

func TestWhatAVaultAgentAnswers(t *testing.T) {
	server := &agentapi.Server{Protocol: vault.Protocol, Prefix: "/uid"}
	vault.GetKeys.Handle(server, func(context.Context, none) (vault.Keys, error) {
		return vault.Keys{Unseal: []string{"a"}, RootToken: "t"}, nil
	})
	vault.PostUnseal.Handle(server, func(_ context.Context, keys []string) (none, error) {
		return none{}, map[string]error{"wrong": vault.ErrWrongKeys, "late": errors.New("no etcd")}[keys[0]]
	})
	serveDuring(t, server, func() {
		for _, c := range []struct{ method, path, body, want string }{
			{"GET", "/uid/keys", "", `200 {"keys_base64":["a"],"recovery_keys_base64":null,"root_token":"t"}`},
			{"GET", "/other/keys", "", "404 404 page not found"},
			{"POST", "/uid/unseal", `["right"]`, "200"},
			{"POST", "/uid/unseal", `["wrong"]`, "422"},
			{"POST", "/uid/unseal", `["late"]`, "500 no etcd"},
		} {
			if got := answer(t, server, nil, c.method, c.path, c.body); got != c.want {
				t.Errorf("For %v, got %q.", c, got)
			}
		}
	})
}

func TestWhomAnEtcdAgentAnswers(t *testing.T) {
	issue := func() certificate.Bundle {
		authority := must.Get(certificate.RenewAuthority(certificate.Bundle{}, "authority", time.Now()))
		return must.Get(certificate.Renew(certificate.Bundle{}, authority, []string{"db"}, time.Hour, time.Now()))
	}
	own := issue()
	operator, kubelet := must.Get(own.Client()), &tls.Config{InsecureSkipVerify: true}
	stranger := &tls.Config{InsecureSkipVerify: true, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return new(must.Get(issue().Pair())), nil
	}}
	server := &agentapi.Server{Protocol: etcd.Protocol, TLS: own.Server, Ready: func(context.Context) bool { return false }}
	etcd.PutSeed.Handle(server, func(_ context.Context, archive agentapi.Upload) (none, error) {
		size, err := io.Copy(io.Discard, archive.Content)
		return none{}, cmp.Or(err, fmt.Errorf("%s has %d bytes", archive.Name, size))
	})
	serveDuring(t, server, func() {
		for _, c := range []struct {
			from                     *tls.Config
			method, path, body, want string
		}{
			{operator, "PUT", "/seed/mark", strings.Repeat("a", 100_000), "409 mark has 100000 bytes"},
			{kubelet, "GET", "/ready", "", "503"},
			{kubelet, "PUT", "/seed/mark", "", "401 a client certificate is needed"},
			{stranger, "PUT", "/seed/mark", "", "refused"},
		} {
			if got := answer(t, server, c.from, c.method, c.path, c.body); got != c.want {
				t.Errorf("Got %q, want %q.", got, c.want)
			}
		}
	})
}
