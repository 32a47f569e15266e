package agent

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/workload/agentapi"
)

// api lets in whom etcd lets in.
func (a *agent) api() *agentapi.Server {
	api := &agentapi.Server{Protocol: contract.Protocol, Host: a.Listen, Ready: a.ready, Log: a.log}
	if a.TLS {
		api.TLS = func() (*tls.Config, error) {
			files, err := contract.ReadFiles(a.Files)
			if err != nil {
				return nil, err
			}
			return files.Server()
		}
	}
	contract.GetState.Handle(api, func(context.Context, agentapi.None) (contract.State, error) { return a.state() })
	contract.PostOrder.Handle(api, func(_ context.Context, order contract.Order) (agentapi.None, error) {
		return agentapi.None{}, a.carryOut(order)
	})
	contract.PutSeed.Handle(api, func(_ context.Context, archive agentapi.Upload) (agentapi.None, error) {
		return agentapi.None{}, a.seed(archive.Name, archive.Content)
	})
	return api
}

func (a *agent) ready(ctx context.Context) bool {
	a.mutex.Lock()
	staying := a.restartAt.IsZero() && !a.volume.Recovering && !a.withdrawn()
	a.mutex.Unlock()
	return staying && a.serves(ctx)
}

// serves reports whether etcd votes, and has a quorum with which it is up to date.
func (o Options) serves(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	etcd := agentapi.Client{Protocol: agentapi.Protocol{Port: contract.MetricsPort}, Host: o.Listen}
	if net.ParseIP(o.Listen).IsUnspecified() {
		etcd.Host = "127.0.0.1"
	}
	readyz := agentapi.Endpoint[agentapi.None, agentapi.None]{Method: http.MethodGet, Path: "/readyz"}
	return readyz.Send(ctx, etcd, agentapi.None{}) == nil
}
