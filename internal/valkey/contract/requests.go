package contract

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"stowage.dev/stowage/internal/workload/agentapi"
)

// AgentPort is where an agent answers.
const AgentPort = 6380

// Protocol is that of a Valkey agent. It has no TLS, as it takes no order and tells no secret.
var Protocol = agentapi.Protocol{Port: AgentPort, DialTimeout: time.Second, MaxMessage: 16 << 10, FailureStatus: http.StatusInternalServerError}

// GetState is all that an agent answers.
var GetState = agentapi.Endpoint[agentapi.None, State]{Method: http.MethodGet, Path: "/state"}

// AskAgent reads the state of a server's agent. Addresses are used again, so it checks who has answered.
func AskAgent(ctx context.Context, ip, namespace, member string) (*State, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	state, err := GetState.Call(ctx, agentapi.Client{Protocol: Protocol, Host: ip}, agentapi.None{})
	if err == nil && (state.Namespace != namespace || state.Member != member) {
		return nil, fmt.Errorf("another server has the address %s", ip)
	}
	return state, err
}
