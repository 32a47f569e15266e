package contract

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"stowage.dev/stowage/internal/kit/podhttp"
)

// The paths of an agent. With TLS, all but the first need a client certificate.
const (
	ReadyPath = "/ready"
	StatePath = "/state"
	OrderPath = "/order"
	SeedPath  = "/seed/"
)

// MaxMessage is the most that is read of a state or an order, in bytes.
const MaxMessage = 16 << 10

// Agent is the way to one pod's agent.
type Agent struct {
	Host string
	// TLS is nil for a cluster without.
	TLS *tls.Config
}

// Ask reads the state. Addresses are used again, so it checks who has answered.
func (a Agent) Ask(ctx context.Context, namespace, member string) (*State, error) {
	answer, err := a.call(ctx, http.MethodGet, StatePath, nil)
	if err != nil {
		return nil, err
	}
	var state State
	if err := json.Unmarshal(answer, &state); err != nil {
		return nil, err
	}
	if state.Namespace != namespace || state.Member != member {
		return nil, fmt.Errorf("another member has the address %s", a.Host)
	}
	return &state, nil
}

// Order returns once the agent has begun.
func (a Agent) Order(ctx context.Context, order Order) error {
	body, err := json.Marshal(order)
	if err == nil {
		_, err = a.call(ctx, http.MethodPost, OrderPath, bytes.NewReader(body))
	}
	return err
}

// Seed fills the empty volume that has a mark from a tar archive of a data directory.
func (a Agent) Seed(ctx context.Context, mark string, archive io.Reader) error {
	_, err := a.call(ctx, http.MethodPut, SeedPath+url.PathEscape(mark), archive)
	return err
}

func (a Agent) call(ctx context.Context, method, path string, body io.Reader) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, URL(a.TLS != nil, a.Host, AgentPort)+path, body)
	if err != nil {
		return nil, err
	}
	status, answer, err := podhttp.Route{TLS: a.TLS, DialTimeout: 10 * time.Second, MaxAnswer: MaxMessage}.Send(request)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("the agent refuses: %s", bytes.TrimSpace(answer))
	}
	return answer, err
}
