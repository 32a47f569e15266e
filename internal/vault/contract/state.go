package contract

import "slices"

// State is what an agent knows of its node. It holds no secret.
type State struct {
	// Started means that Vault listens. One that does not yet serves nobody.
	Started bool `json:"started"`
	// Seal is nil if Vault does not answer, and Problem then says why.
	Seal    *Seal  `json:"seal,omitempty"`
	Problem string `json:"problem,omitempty"`
	Active  bool   `json:"active"`
	// HoldsKeys means that the agent is initialising Vault, or has the only copy of what that returned.
	HoldsKeys bool `json:"holdsKeys"`
	// Config is the digest of the config that Vault started with, and Applied that of the SharedFile that it now has.
	Config  string `json:"config"`
	Applied string `json:"applied"`
	// Failure is why Vault has just failed to become active, in its own words.
	Failure string `json:"failure,omitempty"`
	// AuditFiles are those of an active node. Unwritable is why one that the request names could not be written here.
	AuditFiles []string `json:"auditFiles,omitempty"`
	Unwritable string   `json:"unwritable,omitempty"`
}

// Seal is part of Vault's answer to sys/seal-status.
type Seal struct {
	Initialized bool `json:"initialized"`
	Sealed      bool `json:"sealed"`
	// Automatic means that a seal block unseals the node, and that its keys are recovery keys.
	Automatic bool   `json:"recovery_seal"`
	Migration bool   `json:"migration"`
	Threshold int    `json:"t"`
	Version   string `json:"version"`
}

// Split says into how many keys to split the secret, and how many of them restore it.
type Split struct {
	Shares    int32 `json:"shares"`
	Threshold int32 `json:"threshold"`
}

// Keys is part of Vault's answer to sys/init.
type Keys struct {
	Unseal    []string `json:"keys_base64"`
	Recovery  []string `json:"recovery_keys_base64"`
	RootToken string   `json:"root_token"`
}

// Shares are the keys of either kind, in order.
func (k Keys) Shares() []string {
	return slices.Sorted(slices.Values(slices.Concat(k.Unseal, k.Recovery)))
}

// Empty reports whether there is nothing.
func (k Keys) Empty() bool { return len(k.Shares()) == 0 && k.RootToken == "" }
