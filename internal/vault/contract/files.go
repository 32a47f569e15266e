// Package contract owns what the operator and the agent in a Vault pod agree on: the files, and the requests. An agent
// outlives upgrades of the operator, so both may only be added to.
package contract

import (
	"crypto/sha256"
	"encoding/hex"

	"stowage.dev/stowage/internal/kit/certificate"
)

// Places in the server's container.
const (
	SharedMount = "/run/stowage/shared"
	SharedFile  = "shared.json"
	// RunMount is in memory.
	RunMount   = "/run/stowage/vault"
	SocketFile = "vault.sock"
	// LocalAddress lets the vault command in with no flags, whatever names the certificate has.
	LocalAddress = "unix://" + RunMount + "/" + SocketFile
)

// The ports of a pod.
const (
	APIPort     = 8200
	ClusterPort = 8201
	AgentPort   = 8202
)

// Shared is the content of SharedFile. It is one file, so that an agent never reads half of a change.
type Shared struct {
	// Config is the user's. It takes a restart, and the rest does not.
	Config string `json:"config"`
	// Identity is known only to the operator and to the agents of one VaultService.
	Identity certificate.Bundle `json:"identity"`
	Listener certificate.Bundle `json:"listener,omitzero"`
	// Etcd is empty for one without TLS.
	Etcd certificate.Bundle `json:"etcd,omitzero"`
}

// Digest stands for a content.
func Digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:8])
}
