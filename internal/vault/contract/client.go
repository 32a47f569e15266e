package contract

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"stowage.dev/stowage/internal/kit/podhttp"
)

// Agent is the operator's end. Addresses are used again, so the handshake proves the VaultService, and the path the pod.
type Agent struct {
	IP, Pod string
	TLS     *tls.Config
}

// State asks how the node is, and whether it could write some audit files.
func (a Agent) State(ctx context.Context, auditFiles ...string) (*State, error) {
	return ask[State](ctx, a, StatePath+"?"+url.Values{AuditParameter: auditFiles[:min(len(auditFiles), MaxAuditFiles)]}.Encode())
}

// Initialize has the agent initialise Vault and hold the keys, whether or not the caller lives to hear of it.
func (a Agent) Initialize(ctx context.Context, split Split) error {
	return tell(ctx, a, InitPath, split)
}

// Keys returns those that the agent holds.
func (a Agent) Keys(ctx context.Context) (*Keys, error) { return ask[Keys](ctx, a, KeysPath) }

// Forget is for when the keys are stored.
func (a Agent) Forget(ctx context.Context) error {
	_, err := a.send(ctx, http.MethodDelete, KeysPath, nil)
	return err
}

// Unseal may return ErrWrongKeys.
func (a Agent) Unseal(ctx context.Context, keys []string) error {
	return tell(ctx, a, UnsealPath, keys)
}

func ask[Answer any](ctx context.Context, a Agent, path string) (*Answer, error) {
	text, err := a.send(ctx, http.MethodGet, path, nil)
	if err != nil {
		return nil, err
	}
	var answer Answer
	if err := json.Unmarshal(text, &answer); err != nil {
		return nil, err
	}
	return &answer, nil
}

func tell[Request any](ctx context.Context, a Agent, path string, request Request) error {
	body, err := json.Marshal(request)
	if err == nil {
		_, err = a.send(ctx, http.MethodPost, path, body)
	}
	return err
}

func (a Agent) send(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	address := "https://" + net.JoinHostPort(a.IP, strconv.Itoa(AgentPort)) + "/" + a.Pod + path
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	status, text, err := podhttp.Route{TLS: a.TLS, DialTimeout: time.Second, MaxAnswer: 1 << 20}.Send(request)
	// Its words have the number of a local port in them, and so would never be the same twice.
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return nil, failed.Err
	} else if err != nil {
		return nil, err
	}
	switch status {
	case http.StatusOK:
		return text, nil
	case http.StatusNotFound:
		return nil, errors.New("another pod has its address")
	case http.StatusUnprocessableEntity:
		return nil, ErrWrongKeys
	default:
		return nil, errors.New(strings.TrimSpace(string(text)))
	}
}
