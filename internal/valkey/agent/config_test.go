package agent

import (
	"log/slog"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/valkey-io/valkey-go"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/test/must"
)

func TestTheConfigStartsAServerAndTextStaysText(t *testing.T) {
	forEachServer(t, func(p *pod) {
		declared := map[string]string{
			"syslog-ident": hostile, "save": "900 1 60 5", "notify-keyspace-events": "", "repl-diskless-sync-delay": "3",
			"client-output-buffer-limit": "normal 1000000 2000000 3 slave 4 5 6 pubsub 7 8 9",
		}
		maps.Copy(p.files.config, declared)
		p.files.config["appendonly"] = "no"
		p.files.Users = append(p.files.Users, user("app", "+ping (~a\"b\\:* +get)\nnopass >smuggled", hostile, "second"))
		p.start()
		p.wantSettings(declared)
		p.wantSettings(map[string]string{"port": "6379", "appendonly": "yes", "masterauth": clusterPassword, "cluster-require-full-coverage": "no"})

		for _, c := range []struct {
			user, password string
			want           bool
		}{
			{"", "", false}, {"default", defaultPassword, true}, {"default", clusterPassword, false}, {agentUser, clusterPassword, false},
			{"app", hostile, true}, {"app", "second", true}, {"app", "smuggled", false},
		} {
			if p.admits(c.user, c.password) != c.want {
				p.t.Errorf("The user %q with the password %q should get in: %t.", c.user, c.password, c.want)
			}
		}
		if view, err := p.identity(); err != nil || contract.MemberOf(p.monitor.last.facts.Me().Hostname) != p.Member || view == nil || !p.hasData() {
			p.t.Errorf("Got %v and %v. The server has not put its files where the agent looks: %q", view, err, slices.Collect(maps.Keys(tree(p.t, p.volumes))))
		}
	})
}

func TestOnlyTheShardsOwnUserGetsACopyAndOnlyOnceTheServerIsFit(t *testing.T) {
	forEachServer(t, func(p *pod) {
		wantCopies := func(shard int, want bool) {
			p.t.Helper()
			for _, command := range [][]string{{"PSYNC", "?", "-1"}, {"SYNC"}} {
				reply, err := p.ask(contract.OperatorUser, clusterPassword, append([]string{"ACL", "DRYRUN", replicationUser(shard)}, command...)...)
				must.Succeed(p.t, err)
				if text, _ := reply.ToString(); (text == "OK") != (want && command[0] == "PSYNC") || !p.admits(replicationUser(shard), clusterPassword) {
					p.t.Errorf("For %s as the user of shard %d, got %q.", command[0], shard, text)
				}
			}
		}
		p.start()
		p.wantSettings(map[string]string{"masteruser": replicationUser(0)})
		wantCopies(0, false)
		wantCopies(1, false)

		_, err := p.ask(contract.OperatorUser, clusterPassword, "CLUSTER", "ADDSLOTS", "0")
		must.Succeed(p.t, err)
		p.awaitObservation("the slot", func(s observation) bool { return s.facts != nil && s.facts.Me().Serves() })
		wantCopies(0, true)
		wantCopies(1, false)
	})
}

func TestChangedFilesAreAppliedLive(t *testing.T) {
	forEachServer(t, func(p *pod) {
		p.newCertificates()
		p.files.Users = append(p.files.Users, user("leaver", "+ping", "old"), user("app", "+ping", "old"))
		p.start()

		p.newCertificates()
		p.files.Password, p.files.Users = "another", append(p.files.Users[:1], user("app", "+ping", "new"))
		p.files.config["maxclients"], p.files.config["databases"] = "77", "4"
		p.remount()
		p.wantSettings(map[string]string{"maxclients": "77", "masterauth": "another", "port": "0"})
		if p.admits("leaver", "old") || p.admits("app", "old") || !p.admits("app", "new") {
			p.t.Error("The users are not as the files have them.")
		}
		login, err := p.peerLogin(p.files)
		must.Succeed(p.t, err)
		must.Succeed(p.t, server.With(p.t.Context(), "tcp", address(p.IP), login, func(conn *server.Conn) error {
			_, err := conn.Observe(p.t.Context())
			return err
		}))

		p.files.Users = append(p.files.Users, user("wrong", "+nonsense", "new"), user("yet-right", "+ping", "new"))
		digest := p.mount()
		p.awaitObservation("the problem", func(s observation) bool { return strings.Contains(s.problem, "+nonsense") && s.applied != digest })
		if !p.admits("yet-right", "new") {
			p.t.Error("One user's mistake keeps another out.")
		}
	})
}

// ownedSettings reads the list in the CRD's rule, which its message has to repeat.
func ownedSettings(t *testing.T) []string {
	text, err := os.ReadFile("../../../charts/stowage/generated/stowage.dev_valkeyclusters.yaml")
	must.Succeed(t, err)
	var crd apiextensionsv1.CustomResourceDefinition
	must.Succeed(t, yaml.Unmarshal(text, &crd))
	for _, rule := range crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties["config"].XValidations {
		if list, ok := strings.CutSuffix(rule.Rule, ".all(name, !(name in self))"); ok && strings.Contains(rule.MessageExpression, list) {
			return regexp.MustCompile(`[-a-z0-9]+`).FindAllString(list, -1)
		}
	}
	t.Fatal("The CRD has no rule that refuses a list of settings, with the same list in its message.")
	return nil
}

// Whatever differs from a plain server is the agent's doing, under any of its names.
func TestTheCRDRefusesEverySettingThatTheAgentForces(t *testing.T) {
	owned := ownedSettings(t)
	forEachServer(t, func(p *pod) {
		plain := newPod(p.t, p.program)
		plain.run("--port", "0", "--unixsocket", plain.socketPath())
		must.Become(plain.t, "a plain server", func() bool { return plain.admits("", "") })
		usual := plain.allSettings("", "")

		p.newCertificates()
		p.start()
		forced := p.settings(p.files)
		for name, value := range p.allSettings(contract.OperatorUser, clusterPassword) {
			if value != usual[name] {
				forced[name] = value
			}
		}
		if forced["slave-announce-ip"] != p.IP {
			p.t.Errorf("No alias is found among %q.", forced)
		}
		delete(forced, "databases") // Redis has only one in a cluster.
		for name := range forced {
			_, isDefault := defaults[name]
			if isDefault = isDefault || name == "tls-auth-clients" || name == contract.OutputBuffers; slices.Contains(owned, name) == isDefault {
				p.t.Errorf("The setting %s is only a default: %t, and the CRD refuses it: %[2]t.", name, isDefault)
			}
		}
	})
}

func TestFilesWithoutUsersOpenTheServerToNobody(t *testing.T) {
	forEachServer(t, func(p *pod) {
		p.files.Users = nil
		p.start()
		if p.admits("", "") {
			p.t.Error("A client gets in without a password.")
		}
	})
}

func TestTransactionsOutliveARestartUnderARestrictedDefaultUser(t *testing.T) {
	forEachServer(t, func(p *pod) {
		p.files.Users, p.files.config["appendfsync"] = []contract.User{user("default", "+ping", defaultPassword)}, "always"
		p.start()
		operate := func(words ...string) (valkey.ValkeyMessage, error) {
			return p.ask(contract.OperatorUser, clusterPassword, words...)
		}
		_, err := operate("CLUSTER", "ADDSLOTSRANGE", "0", "16383")
		must.Succeed(p.t, err)
		p.awaitObservation("the cluster to be up", func(s observation) bool { return s.ready })
		_, err = operate("EVAL", "redis.call('SET', KEYS[1], 1); return redis.call('SET', KEYS[2], 1)", "2", "{a}1", "{a}2")
		must.Succeed(p.t, err)

		p.kill()
		p.start()
		if keys := p.monitor.last.facts.Keys; keys != 2 {
			p.t.Errorf("Of 2 keys, %d are left.", keys)
		}
		if _, err := p.ask("default", defaultPassword, "DBSIZE"); err == nil || !p.admits("default", defaultPassword) {
			p.t.Error("The user default does not have its own rules.")
		}
	})
}

func TestAPrimaryWhoseFileIsBehindIsNotIntactButKeepsWhatItHas(t *testing.T) {
	p := &pod{t: t, volumes: used(t, twoClaims), files: files{Shared: contract.Shared{Shards: map[int][]string{0: {"db-0-0"}}}}}
	must.Succeed(t, p.markBehind(true))
	p.mount()
	a := &agent{Options: p.Options, log: slog.New(slog.DiscardHandler), volumes: p.volumes}
	must.Succeed(t, a.awaitSafeStart(t.Context()))
	wantPaths(t, p.volumes, identityText, "data/nodes.conf.copy", "nodeconf/cluster/nodes.conf")
	if r := a.restartOn(nil); r.intact {
		t.Error("It counts as intact.")
	}
}
