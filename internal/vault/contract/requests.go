package contract

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"time"

	"stowage.dev/stowage/internal/workload/agentapi"
)

// ErrWrongKeys means that Vault has tried the keys, and stays sealed.
var ErrWrongKeys = errors.New("the keys do not unseal Vault")

// Protocol is that of a Vault agent. A message may have 255 keys, or the paths of audit files.
var Protocol = agentapi.Protocol{
	Port: AgentPort, DialTimeout: time.Second, MaxMessage: 1 << 20, FailureStatus: http.StatusInternalServerError,
	Errors: map[int]error{http.StatusUnprocessableEntity: ErrWrongKeys, http.StatusNotFound: errors.New("another pod has its address")},
}

// What an agent answers. Each path comes after the UID of its pod.
var (
	GetState   = agentapi.Endpoint[url.Values, State]{Method: http.MethodGet, Path: "/state"}
	PostInit   = agentapi.Endpoint[Split, agentapi.None]{Method: http.MethodPost, Path: "/init"}
	GetKeys    = agentapi.Endpoint[agentapi.None, Keys]{Method: http.MethodGet, Path: "/keys"}
	DeleteKeys = agentapi.Endpoint[agentapi.None, agentapi.None]{Method: http.MethodDelete, Path: "/keys"}
	PostUnseal = agentapi.Endpoint[[]string, agentapi.None]{Method: http.MethodPost, Path: "/unseal"}
)

// A request for the state may name files, each in an AuditParameter.
const (
	AuditParameter = "audit"
	MaxAuditFiles  = 16
)

// Agent is the operator's end. Addresses are used again, so the handshake proves the VaultService, and the path the pod.
type Agent struct {
	IP, Pod string
	TLS     *tls.Config
}

// State asks how the node is, and whether it could write some audit files.
func (a Agent) State(ctx context.Context, auditFiles ...string) (*State, error) {
	return GetState.Call(ctx, a.client(), url.Values{AuditParameter: auditFiles[:min(len(auditFiles), MaxAuditFiles)]})
}

// Initialize has the agent initialise Vault and hold the keys, whether or not the caller lives to hear of it.
func (a Agent) Initialize(ctx context.Context, split Split) error {
	return PostInit.Send(ctx, a.client(), split)
}

// Keys returns those that the agent holds.
func (a Agent) Keys(ctx context.Context) (*Keys, error) {
	return GetKeys.Call(ctx, a.client(), agentapi.None{})
}

// Forget is for when the keys are stored.
func (a Agent) Forget(ctx context.Context) error {
	return DeleteKeys.Send(ctx, a.client(), agentapi.None{})
}

// Unseal may return ErrWrongKeys.
func (a Agent) Unseal(ctx context.Context, keys []string) error {
	return PostUnseal.Send(ctx, a.client(), keys)
}

// client never falls back to plain HTTP, which would send keys in the clear. With no identity, the handshake fails.
func (a Agent) client() agentapi.Client {
	return agentapi.Client{Protocol: Protocol, Host: a.IP, Prefix: "/" + a.Pod, TLS: cmp.Or(a.TLS, &tls.Config{})}
}
