package manager

import (
	"bytes"
	"context"
	"crypto/tls"
	"maps"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"stowage.dev/stowage/internal/kit/certificate"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/workload"
)

const (
	certificateLifetime = 365 * 24 * time.Hour
	renewalCheck        = time.Hour
	// authorityKey is where the Secret has the CA's private key, beside the usual three.
	authorityKey = "ca.key"
)

// webhookCertificate keeps the webhooks' certificate and its CA in the chart's Secret, and that CA in the webhook
// configuration. Every replica does, since none is Ready without a certificate.
type webhookCertificate struct {
	// name is that of the Service and of the configuration.
	namespace, name string
	client          client.Client
	live            client.Reader
}

func (c *webhookCertificate) secret() client.ObjectKey {
	return client.ObjectKey{Namespace: c.namespace, Name: c.name + "-webhook"}
}

func (c *webhookCertificate) setup(manager ctrl.Manager) error {
	c.client, c.live = manager.GetClient(), manager.GetAPIReader()
	options := controllerOptions()
	options.NeedLeaderElection = new(false)
	wake := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []ctrl.Request {
		if object.GetName() != c.name && object.GetName() != c.secret().Name {
			return nil
		}
		return []ctrl.Request{{NamespacedName: c.secret()}}
	})
	return ctrl.NewControllerManagedBy(manager).Named("webhook-certificate").
		Watches(&corev1.Secret{}, wake).
		Watches(&admissionv1.MutatingWebhookConfiguration{}, wake).
		WithOptions(options).
		Complete(observe.RetryConflicts(c))
}

// get serves from the cache, as a mounted copy of the Secret would lag by up to a minute.
func (c *webhookCertificate) get(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	var secret corev1.Secret
	if err := c.client.Get(hello.Context(), c.secret(), &secret); err != nil {
		return nil, err
	}
	pair, err := workload.BundleOf(&secret).Pair()
	return &pair, err
}

// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;update,namespace=stowage-system,roleName=stowage
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations,verbs=list;watch
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations,resourceNames=stowage,verbs=update

// Reconcile makes neither object: one that it made again during an uninstall would be left behind.
func (c *webhookCertificate) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	// The configuration is read first. Its update then conflicts if another replica has published a later CA.
	configuration, err := observe.Find[admissionv1.MutatingWebhookConfiguration](ctx, c.client, "", c.name)
	if err != nil {
		return ctrl.Result{}, err
	}
	var secret corev1.Secret
	if err := c.live.Get(ctx, request.NamespacedName, &secret); err != nil {
		return ctrl.Result{}, err
	}
	stored := maps.Clone(secret.Data)
	if err := renew(&secret, c.name+"."+c.namespace+".svc", time.Now()); err != nil {
		return ctrl.Result{}, err
	}
	if !maps.EqualFunc(stored, secret.Data, bytes.Equal) {
		if err := c.client.Update(ctx, &secret); err != nil {
			return ctrl.Result{}, err
		}
		ctrl.LoggerFrom(ctx).Info("Issued a certificate for the webhooks")
	}
	if configuration != nil && trust(configuration, workload.BundleOf(&secret).Authority) {
		if err := c.client.Update(ctx, configuration); err != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{RequeueAfter: renewalCheck}, nil
}

// renew replaces what is missing, damaged or due. A renewed CA keeps its key, so the API server accepts the new
// certificate before it has heard of that CA, and the old one afterwards.
func renew(secret *corev1.Secret, host string, now time.Time) error {
	served := workload.BundleOf(secret)
	authority := certificate.Bundle{Certificate: served.Authority, Key: secret.Data[authorityKey]}
	// A clock that was ahead leaves a CA under which nothing is valid yet.
	if pair, err := authority.Pair(); err != nil || now.Before(pair.Leaf.NotBefore) {
		authority = certificate.Bundle{}
	}
	if served.Check(now) != nil {
		served = certificate.Bundle{}
	}
	authority, err := certificate.RenewAuthority(authority, "stowage-ca", now)
	if err != nil {
		return err
	}
	if served, err = certificate.Renew(served, authority, []string{host}, certificateLifetime, now); err != nil {
		return err
	}
	workload.PutBundle(secret, served)
	secret.Data[authorityKey] = authority.Key
	return nil
}

// trust reports whether it has changed anything.
func trust(configuration *admissionv1.MutatingWebhookConfiguration, authority []byte) (changed bool) {
	for i := range configuration.Webhooks {
		config := &configuration.Webhooks[i].ClientConfig
		changed = changed || !bytes.Equal(config.CABundle, authority)
		config.CABundle = authority
	}
	return changed
}
