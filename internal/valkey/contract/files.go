// Package contract owns what the operator and the agent in each Valkey pod tell each other: files one way, and a state
// the other. A pod keeps its agent when the operator is upgraded, so fields may be added here but never changed.
package contract

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// Where a pod has its volumes.
const (
	DataMount     = "/data"
	NodeConfMount = "/nodeconf"
	// SharedMount has the cluster's Secret, and ConfigMount the server's own ConfigMap.
	SharedMount = "/run/stowage/shared"
	ConfigMount = "/run/stowage/config"
	// RunMount is for the rendered config, which holds passwords. SocketMount is shared with the exporter.
	RunMount    = "/run/stowage/private"
	SocketMount = "/run/stowage/socket"
	SocketFile  = "server.sock"
)

// The names of the two volumes, which are those of their claim templates.
const (
	DataVolume     = "data"
	NodeConfVolume = "nodeconf"
)

// The key of the Secret, which also has the certificate, and that of the ConfigMap.
const (
	SharedFile = "shared.json"
	ConfigFile = "config.json"
)

// OperatorUser has Shared.Password, and every right.
const OperatorUser = "stowage-operator"

// AllRights are the rules of a user that may do anything.
const AllRights = "~* &* +@all"

// Shared is what all the servers of a cluster are told.
type Shared struct {
	// Password is that of the operator's user, and of those that replicate.
	Password string `json:"password"`
	Users    []User `json:"users"`
	// Shards lists the names of each shard's servers. A shard that has been removed keeps its last list.
	Shards map[int][]string `json:"shards"`
	// Certificates is a digest of the three files. It is empty without TLS.
	Certificates string `json:"certificates,omitempty"`
}

// User is an ACL user.
type User struct {
	Name  string `json:"name"`
	Rules string `json:"rules"`
	// Hashes are those of its passwords.
	Hashes []string `json:"hashes"`
}

// Words are the user's rules as ACL SETUSER takes them. Its passwords come last, so that no rule can add one.
func (u User) Words() []string {
	words := append(append([]string{"on"}, strings.Fields(u.Rules)...), "resetpass")
	for _, hash := range u.Hashes {
		words = append(words, "#"+hash)
	}
	return words
}

// Digest is the SHA-256 of some bytes in hexadecimal, which is also how an ACL takes a password.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// FilesDigest names the content of a pod's SharedFile and ConfigFile.
func FilesDigest(shared, config []byte) string { return Digest(slices.Concat(shared, config)) }

// Host is the first label of a server's DNS name, and the name of its pod if it has a claim.
func Host(member string) string { return member + "-0" }

// MemberOf reads a server's name back from the hostname that it announces. It is empty if there is none.
func MemberOf(hostname string) string {
	host, _, _ := strings.Cut(hostname, ".")
	return strings.TrimSuffix(host, "-0")
}

// ShardOf names the shard of the server that announces a hostname. It is empty if there is none.
func ShardOf(hostname string) string {
	member := MemberOf(hostname)
	return member[:max(strings.LastIndexByte(member, '-'), 0)]
}
