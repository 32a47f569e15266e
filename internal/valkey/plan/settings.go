package plan

import (
	"errors"
	"maps"
	"slices"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/valkey/server"
)

// untried reports whether a server may yet take the declared config live. Another image may know other settings, and
// a larger maxmemory may need the new pod's limit. One that has long been unresponsive gets it by a restart.
func (c *cluster) untried(m *Member) bool {
	has := &m.Node.Spec.Server
	return !c.tried(m) && !down(m) && !stalePod(m) && has.Image == c.spec.Image && checkMemory(c.spec.Config, has) == nil &&
		(!unresponsive(m) || !c.overdue(m))
}

// unresponsive reports whether a server runs and has loaded its data, and yet only its agent answers.
func unresponsive(m *Member) bool {
	return m.Agent != nil && m.Agent.Started && !answers(m) && !errors.Is(m.ProbeError, server.ErrLoading)
}

func (c *cluster) tried(m *Member) bool {
	return c.hasConfig(m) || m.Node.Annotations[v1alpha1.NeedsRestartAnnotation] == ConfigDigest(c.Cluster)
}

// configure goes before any roll, so that a value which the servers refuse restarts nothing. One server goes first, a
// replica if there is one, and has to go on answering.
func (c *cluster) configure() bool {
	due, tried := pick.Where(c.answering, c.untried), pick.Where(c.Members, c.tried)
	switch {
	case len(due) == 0 || slices.ContainsFunc(tried, answers):
	case len(tried) > 0:
		due = nil
	default:
		due = []*Member{slices.MinFunc(due, func(a, b *Member) int { return before(a.me().Replica, b.me().Replica) })}
	}
	for _, m := range due {
		c.do(Step{Action: Configure, On: m})
		c.doing("Applying the settings.")
	}
	return len(c.steps) > 0
}

// admission has the settings that can shut the operator out of a server, with their defaults.
var admission = map[string]v1alpha1.Setting{"maxclients": "10000", "tls-auth-clients": "no", "tls-protocols": "", "tls-ciphers": "", "tls-ciphersuites": ""}

// unlock has the agent apply those of them that have been edited, over the connection that it keeps.
func (c *cluster) unlock() {
	for _, m := range pick.Where(c.Members, unresponsive) {
		node := m.Node.DeepCopy()
		config := map[string]v1alpha1.Setting{}
		maps.Copy(config, node.Spec.Server.Config)
		for name, usual := range admission {
			if declared, has := c.spec.Config[name]; has {
				config[name] = declared
			} else if _, had := config[name]; had {
				config[name] = usual
			}
		}
		if !maps.Equal(config, node.Spec.Server.Config) {
			node.Spec.Server.Config = config
			c.do(Step{Action: Update, On: m, Node: node})
			c.doing("Applying the settings to %s through its agent.", m.Name)
		}
	}
}
