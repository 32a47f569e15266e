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
	"stowage.dev/stowage/internal/kit/certificate"
	"stowage.dev/stowage/internal/workload"
)

func filesOf(secret *corev1.Secret) contract.Files {
	return contract.Files{Bundle: workload.BundleOf(secret), Size: secret.Data[contract.SizeFile]}
}

// readLogin uses the members' own certificate, which they trust at every step of a change.
func (p *pass) readLogin(ctx context.Context) error {
	var secret corev1.Secret
	_, err := p.Read(ctx, manifest.MembersName(p.cluster.Name), &secret)
	p.state.Files = filesOf(&secret).Digest()
	if p.cluster.Spec.TLS.On() {
		p.login, _ = workload.BundleOf(&secret).Client() // There may be no certificates yet.
	}
	return err
}

// keepSecrets publishes what the members and the clients need. Certificates that will not do block the spec, and both
// keep those that they have.
func (p *pass) keepSecrets(ctx context.Context, d workload.Draft) error {
	wanted, refusal := p.wantedBundle(ctx, d)
	if refusal != nil && (workload.ObstacleOf(refusal) == nil || p.login == nil) {
		return refusal
	}
	var secret corev1.Secret
	err := d.Keep(ctx, manifest.MembersName(p.cluster.Name), &secret, func() error {
		settled := p.state.Settled() && filesOf(&secret).Digest() == p.state.Files
		if p.cluster.Spec.TLS.On() && refusal == nil {
			workload.PutBundle(&secret, certificate.Stage(workload.BundleOf(&secret), wanted, settled, p.Now))
		}
		workload.PutData(&secret, contract.SizeFile, []byte(strconv.FormatInt(p.largestClaim(), 10)))
		return nil
	})
	if err != nil || d.Pending() {
		return err
	}
	p.state.Files = filesOf(&secret).Digest()
	if refusal != nil {
		return refusal
	}
	return cmp.Or(p.keepClientSecret(ctx, d, workload.BundleOf(&secret), wanted), d.PublishAuthority(ctx, workload.BundleOf(&secret)))
}

func (p *pass) wantedBundle(ctx context.Context, d workload.Draft) (certificate.Bundle, error) {
	tls := p.cluster.Spec.TLS
	if !tls.On() {
		return certificate.Bundle{}, nil
	}
	bundle, err := d.Certificates(ctx, tls, manifest.DNSNames(p.cluster))
	if err != nil {
		return bundle, err
	}
	for _, host := range manifest.Hosts(p.cluster, p.state.LeastReplicas()) {
		if bundle.Covers(host) != nil {
			return bundle, workload.Stall(v1alpha1.ReasonInvalidSecret,
				"Secret %s is not used, as its certificate is not for %s. It has to name the Service and, best by a wildcard, every member.", tls.SecretName, host)
		}
	}
	return bundle, nil
}

// keepClientSecret gives clients a certificate of a new authority only once the members trust that.
func (p *pass) keepClientSecret(ctx context.Context, d workload.Draft, published, wanted certificate.Bundle) error {
	var secret corev1.Secret
	return d.Keep(ctx, manifest.ClientSecretName(p.cluster.Name), &secret, func() (err error) {
		workload.PutData(&secret, manifest.EndpointKey, []byte(manifest.Endpoint(p.cluster)))
		bundle := workload.BundleOf(&secret)
		switch tls := p.cluster.Spec.TLS; {
		case !tls.On():
			return nil
		case !bytes.Equal(published.Certificate, wanted.Certificate) && len(bundle.Key) > 0:
		case tls.SecretName != "":
			bundle = published
		default:
			bundle, err = d.ClientCertificate(ctx, tls, bundle)
		}
		bundle.Authority = published.Authority
		workload.PutBundle(&secret, bundle)
		return err
	})
}

// largestClaim is never below the declared size, so that a volume that has grown offline starts with its whole quota.
// Without claims it is etcd's own default that the quota comes to.
func (p *pass) largestClaim() int64 {
	const forDefaultQuota = 4<<30 + 512<<20
	storage := p.cluster.Spec.Storage
	if !storage.Persistent() {
		return forDefaultQuota
	}
	largest := storage.Size.Value()
	for _, m := range p.state.Members {
		if m.Claim != nil && m.Claim.Annotations[v1alpha1.RetiredAnnotation] == "" {
			largest = max(largest, m.Claim.Spec.Resources.Requests.Storage().Value(), m.Claim.Status.Capacity.Storage().Value())
		}
	}
	return largest
}
