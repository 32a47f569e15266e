package controller

import (
	"bytes"
	"cmp"
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/etcd/manifest"
	"stowage.dev/stowage/internal/etcd/plan"
	"stowage.dev/stowage/internal/kit/certificate"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;update

func filesOf(secret *corev1.Secret) contract.Files {
	return contract.Files{Bundle: workload.BundleOf(secret), Size: secret.Data[contract.SizeFile]}
}

// readLogin uses the members' own certificate, which they trust at every step of a change.
func (p *pass) readLogin(ctx context.Context, state *plan.State) error {
	var secret corev1.Secret
	_, err := p.keeper.Read(ctx, manifest.MembersName(p.cluster.Name), &secret)
	state.Files = filesOf(&secret).Digest()
	if p.cluster.Spec.TLS.On() {
		p.login, _ = workload.BundleOf(&secret).Client() // There may be no certificates yet.
	}
	return err
}

// keepSecrets publishes what the members and the clients need. Certificates that will not do block the spec, and both
// keep those that they have.
func (p *pass) keepSecrets(ctx context.Context, state *plan.State) error {
	wanted, refusal := p.wantedBundle(ctx, state)
	if refusal != nil && (workload.ObstacleOf(refusal) == nil || p.login == nil) {
		return refusal
	}
	var secret corev1.Secret
	err := p.keeper.Keep(ctx, manifest.MembersName(p.cluster.Name), &secret, func() error {
		settled := state.Settled() && filesOf(&secret).Digest() == state.Files
		if p.cluster.Spec.TLS.On() && refusal == nil {
			workload.PutBundle(&secret, certificate.Stage(workload.BundleOf(&secret), wanted, settled, state.Now))
		}
		put(&secret, contract.SizeFile, strconv.FormatInt(largestClaim(state), 10))
		return nil
	})
	if err != nil {
		return err
	}
	state.Files = filesOf(&secret).Digest()
	if refusal != nil {
		return refusal
	}
	return cmp.Or(p.keepClientSecret(ctx, state, workload.BundleOf(&secret), wanted), p.keeper.PublishAuthority(ctx, workload.BundleOf(&secret)))
}

func (p *pass) wantedBundle(ctx context.Context, state *plan.State) (certificate.Bundle, error) {
	tls := p.cluster.Spec.TLS
	if !tls.On() {
		return certificate.Bundle{}, nil
	}
	bundle, err := p.keeper.Certificates(ctx, tls, manifest.DNSNames(p.cluster), state.Now)
	if err != nil {
		return bundle, err
	}
	for _, host := range manifest.Hosts(p.cluster, state.LeastReplicas()) {
		if bundle.Covers(host) != nil {
			return bundle, workload.Obstacle{Report: report.Stall(v1alpha1.ReasonInvalidSecret,
				"Secret %s is not used, as its certificate is not for %s. It has to name the Service and, best by a wildcard, every member.", tls.SecretName, host)}
		}
	}
	return bundle, nil
}

// keepClientSecret gives clients a certificate of a new authority only once the members trust that.
func (p *pass) keepClientSecret(ctx context.Context, state *plan.State, published, wanted certificate.Bundle) error {
	var secret corev1.Secret
	return p.keeper.Keep(ctx, manifest.ClientSecretName(p.cluster.Name), &secret, func() (err error) {
		put(&secret, manifest.EndpointKey, manifest.Endpoint(p.cluster))
		bundle := workload.BundleOf(&secret)
		switch tls := p.cluster.Spec.TLS; {
		case !tls.On():
			return nil
		case !bytes.Equal(published.Certificate, wanted.Certificate) && len(bundle.Key) > 0:
		case tls.SecretName != "":
			bundle = published
		default:
			bundle, err = p.keeper.ClientCertificate(ctx, tls, bundle, state.Now)
		}
		bundle.Authority = published.Authority
		workload.PutBundle(&secret, bundle)
		return err
	})
}

// largestClaim is never below the declared size, so that a volume that has grown offline starts with its whole quota.
// Without claims it is etcd's own default that the quota comes to.
func largestClaim(state *plan.State) int64 {
	const forDefaultQuota = 4<<30 + 512<<20
	storage := state.Cluster.Spec.Storage
	if !storage.Persistent() {
		return forDefaultQuota
	}
	largest := storage.Size.Value()
	for _, m := range state.Members {
		if m.Claim != nil && m.Claim.Annotations[v1alpha1.RetiredAnnotation] == "" {
			largest = max(largest, m.Claim.Spec.Resources.Requests.Storage().Value(), m.Claim.Status.Capacity.Storage().Value())
		}
	}
	return largest
}

func put(secret *corev1.Secret, key, value string) {
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	secret.Data[key] = []byte(value)
}
