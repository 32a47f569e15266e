package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/internal/workload/agentapi"
)

// agentUser has a password that never leaves the pod, so that no change of the Secret can lock the agent out.
const agentUser = "stowage-agent"

// defaults are Stowage's, where the server's own do not suit. A user's settings replace them.
var defaults = map[string]string{
	// The append-only file has the data. Snapshots would only take its room.
	"save": "",
	// One lost shard should not stop the others.
	"cluster-require-full-coverage": "no",
	"repl-diskless-sync-delay":      "0",
	// A replica would crash on a full disk, and take its copy with it.
	"replica-ignore-disk-write-errors": "yes",
}

// files are what the operator has mounted.
type files struct {
	contract.Shared
	digest string
	// config has the defaults that depend on the rest of it.
	config map[string]string
}

func (o Options) configPath() string { return o.Root + contract.RunMount + "/server.conf" }
func (o Options) socketPath() string {
	return o.Root + contract.SocketMount + "/" + contract.SocketFile
}
func (o Options) shared(file string) string { return o.Root + contract.SharedMount + "/" + file }

func (o Options) readFiles() (files, error) {
	shared, sharedErr := os.ReadFile(o.shared(contract.SharedFile))
	config, configErr := os.ReadFile(o.Root + contract.ConfigMount + "/" + contract.ConfigFile)
	if err := errors.Join(sharedErr, configErr); err != nil {
		return files{}, err
	}
	f := files{digest: contract.FilesDigest(shared, config)}
	err := errors.Join(json.Unmarshal(shared, &f.Shared), json.Unmarshal(config, &f.config))
	f.config = contract.WithMemoryDefaults(f.config, o.memoryLimit)
	return f, err
}

// peerLogin gets into the cluster's other servers.
func (o Options) peerLogin(f files) (server.Login, error) {
	login := server.Login{User: contract.OperatorUser, Password: f.Password}
	if f.Certificates == "" {
		return login, nil
	}
	bundle, err := agentapi.ReadBundle(o.Root+contract.SharedMount, nil)
	if err == nil {
		login.TLS, err = bundle.Client()
	}
	return login, err
}

func replicationUser(shard int) string { return "stowage-shard-" + strconv.Itoa(shard) }

// users gives the rules of every user, by name.
//
// A replica copies whatever answers at its primary's address, and addresses are used again. So each shard replicates as
// a user of its own, and only that of this server's shard may ask for a copy, once the server is fit to give one. The
// other shards' users are there because Valkey migrates slots under them.
func (o Options) users(f files, givesCopies bool) map[string][]string {
	internal := func(name, rules string) contract.User {
		return contract.User{Name: name, Rules: contract.AllRights + " " + rules, Hashes: []string{contract.Digest([]byte(f.Password))}}
	}
	all := append(slices.Clone(f.Users), internal(contract.OperatorUser, ""))
	if !slices.ContainsFunc(all, func(user contract.User) bool { return user.Name == "default" }) {
		all = append(all, contract.User{Name: "default", Rules: "off"}) // The server's own lets anyone in.
	}
	for shard := range f.Shards {
		all = append(all, internal(replicationUser(shard), "-psync -sync"))
	}
	if givesCopies {
		// A replica whose PSYNC was refused a moment ago tries SYNC. After that it never acknowledges, and gets no writes.
		all = append(all, internal(replicationUser(o.Shard), "-sync"))
	}
	users := map[string][]string{}
	for _, user := range all {
		users[user.Name] = user.Words()
	}
	return users
}

// firstUsers are those that the server starts with. It replays transactions with the rights of default, and drops those
// that are refused. So a default with fewer than all is given them, and kept off until the data is loaded.
func (o Options) firstUsers(f files) map[string][]string {
	users := o.users(f, false)
	if !slices.ContainsFunc(f.Users, func(user contract.User) bool { return user.Name == "default" && user.Rules == contract.AllRights }) {
		users["default"] = contract.User{Rules: contract.AllRights + " off"}.Words()
	}
	return users
}

// certificateSettings also make a running server read the files again.
func (o Options) certificateSettings() map[string]string {
	return map[string]string{
		"tls-cert-file": o.shared(agentapi.CertificateFile), "tls-key-file": o.shared(agentapi.KeyFile),
		"tls-ca-cert-file": o.shared(agentapi.AuthorityFile),
	}
}

func (o Options) settings(f files) map[string]string {
	port, v := strconv.Itoa(server.Port), volumes{o}
	settings := maps.Clone(defaults)
	if f.Certificates != "" {
		settings["tls-auth-clients"] = "no"
	}
	maps.Copy(settings, f.config)
	maps.Copy(settings, map[string]string{
		"port": port, "unixsocket": o.socketPath(), "unixsocketperm": "660",
		"dir": v.dataDir(), "appendonly": map[bool]string{true: "yes", false: "no"}[o.Durable],
		"cluster-enabled": "yes", "cluster-config-file": v.nodeConf(), "cluster-allow-replica-migration": "no",
		"cluster-announce-ip": o.IP, "replica-announce-ip": o.IP, "cluster-announce-hostname": o.hostname(o.Member),
		"masteruser": replicationUser(o.Shard), "masterauth": f.Password,
	})
	if f.Certificates != "" {
		maps.Copy(settings, o.certificateSettings())
		maps.Copy(settings, map[string]string{"port": "0", "tls-port": port, "tls-cluster": "yes", "tls-replication": "yes"})
	}
	return settings
}

func (o Options) render(f files, agentPassword string) []byte {
	var text strings.Builder
	line := func(name string, words ...string) {
		text.WriteString(name)
		for _, word := range words {
			text.WriteString(" " + quote(word))
		}
		text.WriteString("\n")
	}
	settings, users := o.settings(f), o.firstUsers(f)
	users[agentUser] = contract.User{Rules: "+@all", Hashes: []string{contract.Digest([]byte(agentPassword))}}.Words()
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		line(quote(name), settings[name])
	}
	for _, name := range slices.Sorted(maps.Keys(users)) {
		line("user", append([]string{name}, users[name]...)...)
	}
	return []byte(text.String())
}

// quote makes one word of any text. The server knows \x but not the \u of strconv.Quote.
func quote(text string) string {
	quoted := []byte{'"'}
	for _, letter := range []byte(text) {
		if letter < ' ' || letter > '~' || letter == '"' || letter == '\\' {
			quoted = fmt.Appendf(quoted, `\x%02x`, letter)
		} else {
			quoted = append(quoted, letter)
		}
	}
	return string(append(quoted, '"'))
}
