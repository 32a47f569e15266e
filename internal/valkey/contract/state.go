package contract

// State is what an agent knows that its server cannot say. It holds no secret, and anyone may read it.
type State struct {
	Namespace string `json:"namespace"`
	Member    string `json:"member"`
	// Started means that the server's process runs. Until then, Waiting may say why not.
	Started bool  `json:"started"`
	Waiting *Wait `json:"waiting,omitempty"`
	// Empty means that the server has not started, and has no keys that it could start with.
	Empty    bool `json:"empty,omitempty"`
	Stopping bool `json:"stopping,omitempty"`
	// Ready means that it serves slots, or is a replica in sync whose copy is on its disk.
	Ready bool `json:"ready"`
	// Electable is false while Redis would answer a failover with the votes of an earlier election.
	Electable bool `json:"electable"`
	// Applied is the FilesDigest of what the server has. Problem says why it does not have a later one.
	Applied string `json:"applied,omitempty"`
	Problem string `json:"problem,omitempty"`
	// Full means that it has its maxclients, and refuses more.
	Full bool `json:"full,omitempty"`
	// SyncError is the server's last complaint about copying its primary, while it is not in sync.
	SyncError string `json:"syncError,omitempty"`
	// FullVolumes are those that have no room to write.
	FullVolumes []string `json:"fullVolumes,omitempty"`
	// UsedBytes and FreeBytes are those of the data volume.
	UsedBytes int64 `json:"usedBytes"`
	FreeBytes int64 `json:"freeBytes"`
	// SetAside names the directories with the data of retired servers and with damaged files, if there are any.
	SetAside string `json:"setAside,omitempty"`
}

// Wait is why a server is kept from starting.
type Wait struct {
	Cause Cause `json:"cause"`
	// Message is whole sentences.
	Message string `json:"message"`
}

// Cause is a kind of Wait.
type Cause string

// The causes.
const (
	CauseReplicas    Cause = "Replicas"
	CauseDiskFull    Cause = "DiskFull"
	CauseForeignData Cause = "ForeignData"
	CauseDamage      Cause = "Damage"
)
