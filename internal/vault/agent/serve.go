package agent

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"time"

	"stowage.dev/stowage/internal/vault/contract"
	"stowage.dev/stowage/internal/workload/agentapi"
)

// stateTimeout bounds a question to Vault, which hangs while etcd is away.
const stateTimeout = 2 * time.Second

func (a *agent) api() *agentapi.Server {
	api := &agentapi.Server{
		Protocol: contract.Protocol, Host: a.Bind, Prefix: "/" + a.Pod, Log: a.log,
		TLS: func() (*tls.Config, error) { return contract.MutualTLS(a.applied.Load().Identity) },
	}
	contract.GetState.Handle(api, func(ctx context.Context, query url.Values) (contract.State, error) {
		state := a.state(ctx)
		if state.Unwritable = unwritable(query[contract.AuditParameter]); state.Active {
			state.AuditFiles = a.auditFiles()
		} else {
			state.Failure = a.activation.recentFailure(time.Now())
		}
		return state, nil
	})
	contract.PostInit.Handle(api, withKeysLocked(a, a.initialize))
	contract.PostUnseal.Handle(api, withKeysLocked(a, a.vault.unseal))
	contract.GetKeys.Handle(api, a.heldKeys)
	contract.DeleteKeys.Handle(api, func(context.Context, agentapi.None) (agentapi.None, error) {
		return agentapi.None{}, os.RemoveAll(a.path(keysFile))
	})
	return api
}

// withKeysLocked does one thing with keys at a time, and finishes it even if the operator dies meanwhile.
func withKeysLocked[Request any](a *agent, do func(context.Context, Request) error) func(context.Context, Request) (agentapi.None, error) {
	return func(ctx context.Context, request Request) (agentapi.None, error) {
		a.keysMutex.Lock()
		defer a.keysMutex.Unlock()
		return agentapi.None{}, do(context.WithoutCancel(ctx), request)
	}
}

func (a *agent) heldKeys(context.Context, agentapi.None) (keys contract.Keys, err error) {
	a.keysMutex.Lock()
	defer a.keysMutex.Unlock()
	text, err := os.ReadFile(a.path(keysFile))
	if err == nil {
		err = json.Unmarshal(text, &keys)
	}
	return keys, err
}

// initialize keeps the keys in the pod's memory, where they outlast this container, until the operator has stored them.
func (a *agent) initialize(ctx context.Context, split contract.Split) error {
	a.initializing.Store(true)
	defer a.initializing.Store(false)
	keys, err := a.vault.initialize(ctx, split)
	if err != nil {
		return err
	}
	text, err := json.Marshal(keys)
	if err != nil {
		return err
	}
	return a.write(keysFile, text)
}

func (a *agent) state(ctx context.Context) contract.State {
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	state := contract.State{Started: a.vault.listens(), Config: contract.Digest([]byte(a.started.Config)), Applied: a.applied.Load().digest}
	if state.Started {
		seal, err := a.vault.seal(ctx)
		if err == nil && !seal.Sealed {
			state.Active, err = a.vault.active(ctx)
		}
		if err != nil {
			state.Problem = err.Error()
		} else {
			state.Seal = seal
		}
	}
	// In this order, a Vault that this agent has initialised is never seen without its keys.
	state.HoldsKeys = a.initializing.Load()
	if _, err := os.Stat(a.path(keysFile)); !errors.Is(err, fs.ErrNotExist) {
		state.HoldsKeys = true
	}
	return state
}
