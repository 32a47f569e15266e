package agent

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/test/must"
)

func TestTheDocumentedUserCannotEmptyAServer(t *testing.T) {
	page, err := os.ReadFile("../../../docs/guides/valkey.md")
	must.Succeed(t, err)
	rules := string(regexp.MustCompile(`rules: "(.*)"`).FindSubmatch(page)[1])
	forEachServer(t, func(p *pod) {
		p.files.Users = append(p.files.Users, user("app", rules, "password"))
		p.start()
		for command, want := range map[string]bool{
			"GET app:a": true, "SET app:a 1": true, "WAIT 1 0": true, "CLUSTER SLOTS": true, "CLUSTER SHARDS": true, "ASKING": true,
			"GET other": false, "FLUSHALL": false, "FLUSHDB": false, "SWAPDB 0 1": false, "FUNCTION FLUSH": false, "FUNCTION DELETE a": false, "CLIENT PAUSE 1": false,
		} {
			reply, err := p.ask(contract.OperatorUser, clusterPassword, append([]string{"ACL", "DRYRUN", "app"}, strings.Fields(command)...)...)
			must.Succeed(p.t, err)
			if text, _ := reply.ToString(); (text == "OK") != want {
				p.t.Errorf("For %s, got %q.", command, text)
			}
		}
	})
}
