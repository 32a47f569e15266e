package contract

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"time"

	"stowage.dev/stowage/internal/workload/agentapi"
)

// Protocol is that of an etcd agent. Connecting may take long for a restore, whose pod is new to the network.
var Protocol = agentapi.Protocol{Port: AgentPort, DialTimeout: 10 * time.Second, MaxMessage: 16 << 10, FailureStatus: http.StatusConflict}

// What an agent answers.
var (
	GetState  = agentapi.Endpoint[agentapi.None, State]{Method: http.MethodGet, Path: "/state"}
	PostOrder = agentapi.Endpoint[Order, agentapi.None]{Method: http.MethodPost, Path: "/order"}
	PutSeed   = agentapi.Endpoint[agentapi.Upload, agentapi.None]{Method: http.MethodPut, Path: "/seed/"}
)

// Agent is the way to one pod's agent.
type Agent struct {
	Host string
	// TLS is nil for a cluster without.
	TLS *tls.Config
}

// State checks who has answered, as addresses are used again.
func (a Agent) State(ctx context.Context, namespace, member string) (*State, error) {
	state, err := GetState.Call(ctx, a.client(), agentapi.None{})
	if err == nil && (state.Namespace != namespace || state.Member != member) {
		return nil, fmt.Errorf("another member has the address %s", a.Host)
	}
	return state, err
}

// Order returns once the agent has begun.
func (a Agent) Order(ctx context.Context, order Order) error {
	return PostOrder.Send(ctx, a.client(), order)
}

// Seed fills the empty volume that has a mark from a tar archive of a data directory.
func (a Agent) Seed(ctx context.Context, mark string, archive io.Reader) error {
	return PutSeed.Send(ctx, a.client(), agentapi.Upload{Name: mark, Content: archive})
}

func (a Agent) client() agentapi.Client {
	return agentapi.Client{Protocol: Protocol, Host: a.Host, TLS: a.TLS}
}
