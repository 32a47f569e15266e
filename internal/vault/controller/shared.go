package controller

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	etcd "stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/kit/certificate"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/vault/config"
	"stowage.dev/stowage/internal/vault/contract"
	"stowage.dev/stowage/internal/vault/manifest"
	"stowage.dev/stowage/internal/workload"
)

// published is what the nodes were last told. Of a Secret that is damaged, the rest is made anew.
func published(secret *corev1.Secret) (shared contract.Shared) {
	_ = json.Unmarshal(secret.Data[contract.SharedFile], &shared)
	return shared
}

func (p *pass) readShared(ctx context.Context) error {
	var secret corev1.Secret
	exists, err := p.Read(ctx, manifest.NodesName(p.vault.Name), &secret)
	if exists {
		p.agents, _ = contract.MutualTLS(p.noteShared(&secret).Identity) // One that is damaged is replaced.
	}
	return err
}

func (p *pass) noteShared(secret *corev1.Secret) contract.Shared {
	shared := published(secret)
	p.state.Files, p.state.Config = contract.Digest(secret.Data[contract.SharedFile]), contract.Digest([]byte(shared.Config))
	return shared
}

// keepShared publishes what the nodes need. Of whatever will not do they keep the last that did, so that any of them can
// still restart.
func (p *pass) keepShared(ctx context.Context, d workload.Draft) error {
	listener, listenerErr := p.listenerBundle(ctx, d)
	client, clientErr := p.etcdBundle(ctx)
	for _, err := range []error{listenerErr, clientErr} {
		if err := workload.Block(&p.state.Blocked, err); err != nil {
			return err
		}
	}
	var secret corev1.Secret
	err := d.Keep(ctx, manifest.NodesName(p.vault.Name), &secret, func() (err error) {
		if secret.UID == "" && p.state.Blocked != nil {
			return workload.Obstacle{Report: p.state.Blocked}
		}
		shared := published(&secret)
		if _, err := contract.MutualTLS(shared.Identity); err != nil {
			if shared.Identity, err = contract.NewIdentity(p.Now); err != nil {
				return err
			}
		}
		if p.state.Blocked == nil {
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
	if err != nil || d.Pending() {
		return err
	}
	if p.noteShared(&secret); listenerErr == nil {
		err = d.PublishAuthority(ctx, listener)
	}
	return err
}

// listenerBundle asks less of a user's certificate than the other workloads do, as no node is another's client with it.
func (p *pass) listenerBundle(ctx context.Context, d workload.Draft) (certificate.Bundle, error) {
	options := p.vault.Spec.TLS
	switch {
	case !options.On():
		return certificate.Bundle{}, nil
	case options.SecretName == "":
		return d.Certificates(ctx, options, manifest.DNSNames(p.vault))
	}
	secret, err := d.UserSecret(ctx, options.SecretName, "spec.tls.secretName")
	if err != nil {
		return certificate.Bundle{}, err
	}
	if err := manifest.CheckListener(workload.BundleOf(secret), p.Now); err != nil {
		return certificate.Bundle{}, workload.Stall(v1alpha1.ReasonInvalidSecret,
			"Secret %s is not used: %s. It needs tls.crt and tls.key, in PEM.", secret.Name, report.Quote(err))
	}
	return workload.BundleOf(secret), nil
}

func (p *pass) etcdBundle(ctx context.Context) (certificate.Bundle, error) {
	var secret corev1.Secret
	name := manifest.EtcdName(p.vault.Name)
	exists, err := p.Read(ctx, etcd.ClientSecretName(name), &secret)
	if err == nil && (!exists || p.state.Etcd == nil) {
		err = workload.Obstacle{Report: report.Progressing("Waiting for EtcdCluster %s.", name)}
	}
	return workload.BundleOf(&secret), err
}
