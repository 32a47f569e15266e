//go:build bench

package scale

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"stowage.dev/stowage/test/must"
)

const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    users: ["system:serviceaccount:` + operatorNamespace + `:` + release + `"]
    verbs: [create, update, patch, delete, deletecollection, list]
`

// auditLog is the API server's record of the manager's lists and writes, dry runs and refused ones included.
type auditLog struct {
	file *os.File
	// partial is a line that the API server has yet to finish.
	partial []byte
}

func (c *cluster) auditManager(server *envtest.APIServer) *auditLog {
	log := c.file("audit.log", nil)
	server.Configure().
		Set("audit-policy-file", c.file("audit.yaml", []byte(auditPolicy))).
		Set("audit-log-path", log).
		Set("audit-log-maxsize", "10000") // MB, so that it is never rotated.
	file, err := os.Open(log)
	must.Succeed(c, err)
	c.Cleanup(func() { file.Close() })
	return &auditLog{file: file}
}

// writes counts requests by verb, resource and outcome.
type writes struct {
	byKind map[string]int
	// leases are the leader's renewals, which come with time and not with work. They are not in byKind.
	leases int
	// checks are the dry runs that check the webhook, which come with time too.
	checks int
	// lists are no writes, but the one kind of request whose cost grows with a namespace. They are not in byKind either.
	lists int
}

func (w writes) total() int {
	sum := 0
	for count := range maps.Values(w.byKind) {
		sum += count
	}
	return sum
}

func (w writes) String() string {
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(w.byKind)) {
		kinds = append(kinds, fmt.Sprintf("%s: %d", kind, w.byKind[kind]))
	}
	return strings.Join(append(kinds, fmt.Sprintf("the lease, apart: %d; checks of the webhook: %d", w.leases, w.checks)), "; ")
}

// newWrites returns those since it was last called, once the manager has made none for the quiet time.
func (c *cluster) newWrites(quiet time.Duration) writes {
	made, last := writes{byKind: map[string]int{}}, time.Now()
	c.await(func() error {
		before := made.total()
		must.Succeed(c, c.audit.readInto(&made))
		if made.total() > before {
			last = time.Now()
		}
		if quiet > 0 && time.Since(last) < quiet {
			return fmt.Errorf("the manager keeps writing: %s", made)
		}
		return nil
	})
	return made
}

func (a *auditLog) readInto(made *writes) error {
	added, err := io.ReadAll(a.file)
	if err != nil {
		return err
	}
	a.partial = append(a.partial, added...)
	end := bytes.LastIndexByte(a.partial, '\n') + 1
	for line := range bytes.Lines(a.partial[:end]) {
		var entry struct {
			Verb, RequestURI string
			ObjectRef        struct{ Namespace, Resource, Subresource string }
			ResponseStatus   struct{ Code int }
		}
		if err := json.Unmarshal(line, &entry); err != nil {
			return err
		}
		kind := entry.Verb + " " + path.Join(entry.ObjectRef.Resource, entry.ObjectRef.Subresource)
		if strings.Contains(entry.RequestURI, "dryRun") {
			kind += " (dry run)"
		}
		if code := entry.ResponseStatus.Code; code >= 300 {
			kind += fmt.Sprintf(" (%d)", code)
		}
		switch {
		case entry.Verb == "list":
			made.lists++
		case entry.ObjectRef.Resource == "leases":
			made.leases++
		case entry.ObjectRef.Namespace == operatorNamespace && strings.HasPrefix(kind, "create volumepolicies (dry run)"):
			made.checks++
		default:
			made.byKind[kind]++
		}
	}
	a.partial = bytes.Clone(a.partial[end:])
	return nil
}
