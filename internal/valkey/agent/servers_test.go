package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"

	"stowage.dev/stowage/internal/kit/certificate"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/workload/agentapi"
	"stowage.dev/stowage/test/must"
)

// The real servers, in KUBEBUILDER_ASSETS.
const (
	valkey9 = "valkey-server"
	redis8  = "redis-8.8/redis-server"
	redis7  = "redis-7.2/redis-server"
)

func asset(t *testing.T, name string) string {
	path, err := exec.LookPath(filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), name))
	if err != nil || os.Getenv("KUBEBUILDER_ASSETS") == "" {
		t.Fatalf("There is no %s in KUBEBUILDER_ASSETS. Run `test/lab/lab install`, and set it to `test/lab/lab bin`.", name)
	}
	return path
}

func forEachServer(t *testing.T, test func(*pod)) {
	t.Parallel()
	for _, name := range []string{valkey9, redis8, redis7} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newPod(t, asset(t, name)))
		})
	}
}

const (
	// hostile would end a word or a line of a config file, or be expanded in it.
	hostile         = "a\"b'c\\n \\x41 $HOME #é\t\r\nport 1\n\\"
	clusterPassword = "cluster " + hostile
	defaultPassword = "default " + hostile
)

// pod is a real server under a monitor. It has a loopback address of its own, since the ports are fixed.
type pod struct {
	t       *testing.T
	program string
	volumes
	files   files
	bundle  certificate.Bundle
	monitor *monitor
	process *os.Process
	kill    func()
}

func newPod(t *testing.T, program string) *pod {
	p := &pod{t: t, program: program, volumes: mounted(t, twoClaims)}
	p.IP = fmt.Sprintf("127.%d.%d.%d", 128+rand.IntN(64), rand.IntN(256), 1+rand.IntN(254))
	p.files = files{config: map[string]string{"bind": p.IP}, Shared: contract.Shared{
		Password: clusterPassword, Shards: map[int][]string{0: {"db-0-0"}, 1: {"db-1-0"}},
		Users: []contract.User{user("default", "~* &* +@all", defaultPassword)},
	}}
	p.makeDirectories()
	must.Succeed(t, p.prepare(noon))
	return p
}

func (p *pod) makeDirectories() {
	must.Succeed(p.t, errors.Join(os.MkdirAll(p.Root+contract.RunMount, 0o770), os.MkdirAll(p.Root+contract.SocketMount, 0o770)))
}

func user(name, rules string, passwords ...string) contract.User {
	u := contract.User{Name: name, Rules: rules}
	for _, password := range passwords {
		u.Hashes = append(u.Hashes, contract.Digest([]byte(password)))
	}
	return u
}

// newCertificates come from an authority of their own.
func (p *pod) newCertificates() {
	authority, err := certificate.RenewAuthority(certificate.Bundle{}, "authority", time.Now())
	must.Succeed(p.t, err)
	p.bundle, err = certificate.Renew(certificate.Bundle{}, authority, []string{"db"}, time.Hour, time.Now())
	must.Succeed(p.t, err)
	p.files.Certificates = contract.Digest(slices.Concat(p.bundle.Certificate, p.bundle.Authority))
}

// mount plays the kubelet, and returns the digest of the files.
func (p *pod) mount() string {
	shared, sharedErr := json.Marshal(p.files.Shared)
	config, configErr := json.Marshal(p.files.config)
	must.Succeed(p.t, errors.Join(sharedErr, configErr))
	write(p.t, p.Root+contract.ConfigMount+"/"+contract.ConfigFile, string(config))
	for name, text := range map[string][]byte{
		contract.SharedFile: shared, agentapi.CertificateFile: p.bundle.Certificate, agentapi.KeyFile: p.bundle.Key, agentapi.AuthorityFile: p.bundle.Authority,
	} {
		write(p.t, p.shared(name), string(text))
	}
	return contract.FilesDigest(shared, config)
}

func (p *pod) start() {
	p.t.Helper()
	p.mount()
	var err error
	p.monitor, err = newMonitor(p.Options, slog.New(slog.NewTextHandler(p.t.Output(), nil)))
	must.Succeed(p.t, err)
	p.t.Cleanup(p.monitor.close)
	p.run(p.configPath())
	p.awaitObservation("the server to start", func(s observation) bool { return s.facts != nil })
}

func (p *pod) run(args ...string) {
	command := exec.Command(p.program, args...)
	command.Dir, command.Stdout, command.Stderr = p.Root, p.t.Output(), p.t.Output()
	must.Succeed(p.t, command.Start())
	p.process = command.Process
	p.kill = func() { _, _ = command.Process.Kill(), command.Wait() }
	p.t.Cleanup(p.kill)
}

func (p *pod) awaitObservation(what string, test func(observation) bool) {
	p.t.Helper()
	must.Become(p.t, what, func() bool { return test(p.monitor.check(p.t.Context())) })
}

func (p *pod) remount() {
	p.t.Helper()
	digest := p.mount()
	p.awaitObservation("the files to be applied", func(s observation) bool { return s.applied == digest })
}

// ask sends one command over the socket, on a connection of its own.
func (p *pod) ask(user, password string, words ...string) (valkey.ValkeyMessage, error) {
	option := valkey.MustParseURL("unix://" + p.socketPath())
	option.Username, option.Password = user, password
	option.ForceSingleClient, option.DisableRetry, option.DisableCache, option.AlwaysRESP2 = true, true, true, true
	client, err := valkey.NewClient(option)
	if err != nil {
		return valkey.ValkeyMessage{}, err
	}
	defer client.Close()
	return client.Do(p.t.Context(), client.B().Arbitrary(words[0]).Args(words[1:]...).Build()).ToMessage()
}

func (p *pod) admits(user, password string) bool {
	_, err := p.ask(user, password, "PING")
	return err == nil
}

func (p *pod) allSettings(user, password string) map[string]string {
	p.t.Helper()
	reply, err := p.ask(user, password, "CONFIG", "GET", "*")
	must.Succeed(p.t, err)
	settings, err := reply.AsStrMap()
	must.Succeed(p.t, err)
	return settings
}

func (p *pod) wantSettings(want map[string]string) {
	p.t.Helper()
	got := p.allSettings(contract.OperatorUser, p.files.Password)
	for name, value := range want {
		if got[name] != value {
			p.t.Errorf("%s is %q, want %q.", name, got[name], value)
		}
	}
}
