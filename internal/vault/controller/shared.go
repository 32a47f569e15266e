package controller

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	etcd "stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/kit/certificate"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/vault/config"
	"stowage.dev/stowage/internal/vault/contract"
	"stowage.dev/stowage/internal/vault/manifest"
	"stowage.dev/stowage/internal/vault/plan"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;update

// keepShared publishes what the nodes need. Of whatever will not do they keep the last that did, so that any of them can
// still restart.
func (p *pass) keepShared(ctx context.Context, state *plan.State) error {
	listener, listenerErr := p.listenerBundle(ctx, state.Now)
	client, clientErr := p.etcdBundle(ctx, state)
	for _, err := range []error{listenerErr, clientErr} {
		if err := workload.Block(&state.Blocked, err); err != nil {
			return err
		}
	}
	var (
		secret corev1.Secret
		shared contract.Shared
	)
	err := p.keeper.Keep(ctx, manifest.NodesName(p.vault.Name), &secret, func() (err error) {
		if secret.UID == "" && state.Blocked != nil {
			return workload.Obstacle{Report: state.Blocked}
		}
		// Of a Secret that is damaged, the rest is made anew.
		_ = json.Unmarshal(secret.Data[contract.SharedFile], &shared)
		if _, err := contract.MutualTLS(shared.Identity); err != nil {
			if shared.Identity, err = contract.NewIdentity(state.Now); err != nil {
				return err
			}
		}
		if state.Blocked == nil {
			shared.Config = config.Clean(p.vault.Spec.Config)
		}
		// When TLS is turned off, the pods that have yet to roll still need theirs.
		if listenerErr == nil && p.vault.Spec.TLS.On() {
			shared.Listener = listener
		}
		if clientErr == nil {
			shared.Etcd = client
		}
		text, err := json.Marshal(shared)
		secret.Data = map[string][]byte{contract.SharedFile: text}
		return err
	})
	if err != nil {
		return err
	}
	state.Files, state.Config = contract.Digest(secret.Data[contract.SharedFile]), contract.Digest([]byte(shared.Config))
	if p.agents, err = contract.MutualTLS(shared.Identity); err != nil || listenerErr != nil {
		return err
	}
	return p.keeper.PublishAuthority(ctx, listener)
}

// listenerBundle asks less of a user's certificate than the other workloads do, as no node is another's client with it.
func (p *pass) listenerBundle(ctx context.Context, now time.Time) (certificate.Bundle, error) {
	options := p.vault.Spec.TLS
	switch {
	case !options.On():
		return certificate.Bundle{}, nil
	case options.SecretName == "":
		return p.keeper.Certificates(ctx, options, manifest.DNSNames(p.vault), now)
	}
	secret, err := p.keeper.UserSecret(ctx, options.SecretName, "spec.tls.secretName")
	if err != nil {
		return certificate.Bundle{}, err
	}
	if err := manifest.CheckListener(workload.BundleOf(secret), now); err != nil {
		return certificate.Bundle{}, workload.Obstacle{Report: report.Stall(v1alpha1.ReasonInvalidSecret,
			"Secret %s is not used: %s. It needs tls.crt and tls.key, in PEM.", secret.Name, report.Quote(err))}
	}
	return workload.BundleOf(secret), nil
}

func (p *pass) etcdBundle(ctx context.Context, state *plan.State) (certificate.Bundle, error) {
	var secret corev1.Secret
	name := manifest.EtcdName(p.vault.Name)
	exists, err := p.keeper.Read(ctx, etcd.ClientSecretName(name), &secret)
	if err == nil && (!exists || state.Etcd == nil) {
		err = workload.Obstacle{Report: report.Progressing("Waiting for EtcdCluster %s.", name)}
	}
	return workload.BundleOf(&secret), err
}
