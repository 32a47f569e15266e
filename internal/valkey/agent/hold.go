package agent

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/server"
)

// defaultPeerWait allows for the pods of a shard to start at different times.
const defaultPeerWait = 30 * time.Second

// holdSettings have a primary refuse writes from its first moment, which no command could. A replica ignores them.
var holdSettings = []struct{ name, alias, held, usual string }{
	{"min-replicas-to-write", "min-slaves-to-write", "1000000", "0"},
	{"min-replicas-max-lag", "min-slaves-max-lag", "10", "10"},
}

// hold keeps a primary that starts from taking writes until its shard has answered. It may have been replaced unknown to
// its nodes.conf and to every other shard, and would drop those writes as it met its successor.
type hold struct {
	held bool
	// joinedAt starts the wait. Before that, nobody may have told the server where the others are.
	joinedAt time.Time
}

// awaited are the servers that may have taken a primary's place. Each answer on the bus has its sender's slots and epoch,
// so a primary that has had one and still serves was not replaced by that server.
func awaited(view server.View) server.View {
	me := view.Me()
	shard := contract.ShardOf(me.Hostname)
	return slices.DeleteFunc(slices.Clone(view), func(n server.Node) bool {
		ofShard := n.PrimaryID == me.ID || (shard != "" && contract.ShardOf(n.Hostname) == shard)
		return !me.Serves() || n.Myself || !ofShard
	})
}

// holding gives the files with which a server starts held.
func (f files) holding() files {
	config := map[string]string{}
	maps.Copy(config, f.config)
	for _, setting := range holdSettings {
		delete(config, setting.alias)
		config[setting.name] = setting.held
	}
	f.config = config
	return f
}

// release ends the hold once it is due to end.
func (m *monitor) release(ctx context.Context, view server.View) error {
	if !m.held {
		return nil
	}
	if m.joined && m.joinedAt.IsZero() {
		m.joinedAt = time.Now()
	}
	silent := slices.ContainsFunc(awaited(view), func(n server.Node) bool { return !n.Heard })
	if silent && (!m.joined || time.Since(m.joinedAt) < m.peerWait) {
		return nil
	}
	settings := map[string]string{}
	for _, setting := range holdSettings {
		settings[setting.name] = cmp.Or(m.has.config[setting.alias], m.has.config[setting.name], setting.usual)
	}
	if _, err := m.conn.Configure(ctx, settings); err != nil {
		return err
	}
	if m.held = false; silent {
		m.log.Warn("A server of this shard has not answered in time, so this primary takes writes without it", "waited", m.peerWait)
	}
	return nil
}
