package workload

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/certificate"
	"stowage.dev/stowage/internal/report"
)

const (
	authorityKey    = "ca.crt"
	defaultLifetime = 365 * 24 * time.Hour
)

// BundleOf reads the usual keys of a Secret.
func BundleOf(secret *corev1.Secret) certificate.Bundle {
	return certificate.Bundle{Certificate: secret.Data[corev1.TLSCertKey], Key: secret.Data[corev1.TLSPrivateKeyKey], Authority: secret.Data[authorityKey]}
}

// PutBundle writes those keys.
func PutBundle(secret *corev1.Secret, bundle certificate.Bundle) {
	PutData(secret, corev1.TLSCertKey, bundle.Certificate)
	PutData(secret, corev1.TLSPrivateKeyKey, bundle.Key)
	if bundle.Authority != nil {
		secret.Data[authorityKey] = bundle.Authority
	}
}

// Certificates returns the user's own, once checked. Otherwise it keeps an authority in the Secret <owner>-ca, and a
// certificate for some names in <owner>-tls.
func (d Draft) Certificates(ctx context.Context, tls *v1alpha1.TLS, names []string) (certificate.Bundle, error) {
	if tls.SecretName != "" {
		secret, err := d.UserSecret(ctx, tls.SecretName, "spec.tls.secretName")
		if err != nil {
			return certificate.Bundle{}, err
		}
		if err := BundleOf(secret).Check(d.Now); err != nil {
			return certificate.Bundle{}, Stall(v1alpha1.ReasonInvalidSecret,
				"Secret %s is not used: %s. It needs tls.crt, tls.key and ca.crt, in PEM.", secret.Name, report.Quote(err))
		}
		return BundleOf(secret), nil
	}
	authority, err := d.keepBundle(ctx, d.Owner.Name+"-ca", func(old certificate.Bundle) (certificate.Bundle, error) {
		return certificate.RenewAuthority(old, d.Owner.Name+" authority", d.Now)
	})
	if err != nil {
		return certificate.Bundle{}, err
	}
	return d.keepBundle(ctx, d.Owner.Name+"-tls", func(old certificate.Bundle) (certificate.Bundle, error) {
		return certificate.Renew(old, authority, names, lifetime(tls), d.Now)
	})
}

// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;watch;create;update;delete

// PublishAuthority gives clients what to trust in the ConfigMap <owner>-ca-bundle, as the Secret <owner>-ca has the key too.
// Without an authority there is no such ConfigMap.
func (d Draft) PublishAuthority(ctx context.Context, served certificate.Bundle) error {
	var published corev1.ConfigMap
	name, authority := d.Owner.Name+"-ca-bundle", served.PublicAuthority()
	if len(authority) == 0 {
		return d.Discard(ctx, name, &published)
	}
	err := d.Keep(ctx, name, &published, func() error {
		published.Data = map[string]string{authorityKey: string(authority)}
		return nil
	})
	// No server needs it, and a user's own is likely to be there for the same purpose.
	if obstacle := ObstacleOf(err); obstacle != nil && obstacle.Reason == v1alpha1.ReasonNameTaken {
		return nil
	}
	return err
}

// ClientCertificate renews one that the generated authority signs, and that names no server.
func (d Draft) ClientCertificate(ctx context.Context, tls *v1alpha1.TLS, old certificate.Bundle) (certificate.Bundle, error) {
	var authority corev1.Secret
	if _, err := d.Read(ctx, d.Owner.Name+"-ca", &authority); err != nil {
		return old, err
	}
	old.Authority = BundleOf(&authority).Certificate // What a client trusts is the caller's to say.
	if old.Check(d.Now) != nil {
		old = certificate.Bundle{}
	}
	return certificate.Renew(old, BundleOf(&authority), []string{d.Owner.Name + "-client.invalid"}, lifetime(tls), d.Now)
}

func lifetime(tls *v1alpha1.TLS) time.Duration {
	if tls.Duration != nil {
		return tls.Duration.Duration
	}
	return defaultLifetime
}

func (d Draft) keepBundle(ctx context.Context, name string, renew func(certificate.Bundle) (certificate.Bundle, error)) (certificate.Bundle, error) {
	var secret corev1.Secret
	err := d.Keep(ctx, name, &secret, func() error {
		bundle, err := renew(BundleOf(&secret))
		if err != nil {
			return Stall(v1alpha1.ReasonInvalidSecret, "Secret %s is damaged: %s. Delete it to get a new one.", name, report.Quote(err))
		}
		secret.Type = corev1.SecretTypeTLS
		PutBundle(&secret, bundle)
		return nil
	})
	return BundleOf(&secret), err
}

// ServiceNames are the ways to spell some Services or their pods, and localhost.
func ServiceNames(namespace string, services ...string) []string {
	var names []string
	for _, name := range services {
		inNamespace := name + "." + namespace
		names = append(names, name, inNamespace, inNamespace+".svc", inNamespace+".svc.cluster.local")
	}
	return append(names, "localhost")
}
