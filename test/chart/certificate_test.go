package chart

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/doctor"
	"stowage.dev/stowage/test/must"
)

const (
	secretName = "stowage-webhook"
	serverName = "stowage." + own + ".svc"
	day        = 24 * time.Hour
	year       = 365 * day
)

// keepsTheFirstAuthority starts the manager on a Secret as release 0.1.0 wrote it.
func (r *release) keepsTheFirstAuthority() {
	data := map[string][]byte{}
	issue := func(name string, template, issuer *x509.Certificate, issuerKey *rsa.PrivateKey) *rsa.PrivateKey {
		key, err := rsa.GenerateKey(rand.Reader, 2048)
		must.Succeed(r, err)
		if issuerKey == nil {
			issuerKey = key
		}
		data[name+".crt"] = r.encoded(x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), issuerKey))
		data[name+".key"] = pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
		return key
	}
	now := time.Now()
	authority := &x509.Certificate{
		Subject: pkix.Name{CommonName: "stowage-ca", Organization: []string{"stowage"}}, DNSNames: []string{"stowage-ca"},
		NotBefore: now.Add(-time.Hour), NotAfter: now.Add(10 * year), IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment | x509.KeyUsageCertSign,
	}
	issue("tls", &x509.Certificate{
		Subject: pkix.Name{CommonName: serverName}, DNSNames: []string{serverName}, NotBefore: now.Add(-time.Hour), NotAfter: now.Add(year),
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, authority, issue("ca", authority, authority, nil))
	edit(r, own, secretName, func(secret *corev1.Secret) { secret.Data = data })
	for _, namespace := range []string{shop, billing} {
		must.Succeed(r, server.Admin.Create(r.Context(), policyOfDB(namespace)))
	}

	r.service, r.replica = r.startService(), r.startReplica()

	r.awaitAnswer()
	must.Eventually(r, func() error { return r.checkTrusted(data["ca.crt"]) })
}

func policyOfDB(namespace string) *v1alpha1.VolumePolicy {
	return &v1alpha1.VolumePolicy{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "db"}, Spec: v1alpha1.VolumePolicySpec{Target: v1alpha1.Target{StatefulSet: "db"}},
	}
}

func (r *release) renews() {
	r.age("tls")
	r.awaitAnswer()

	// The API server learns of a new authority some time after the pods do. Here that moment lasts.
	trusted := r.secret()["ca.crt"]
	restore := r.revoke("update", "admissionregistration.k8s.io", "mutatingwebhookconfigurations")
	r.age("ca")
	r.awaitAnswer()
	must.Succeed(r, r.checkTrusted(trusted))
	restore()
	must.Eventually(r, func() error { return r.checkTrusted(r.secret()["ca.crt"]) })
	r.awaitAnswer()

	for _, damage := range []func(*corev1.Secret){
		func(secret *corev1.Secret) { secret.Data = nil },
		func(secret *corev1.Secret) { delete(secret.Data, "ca.key") },
		func(secret *corev1.Secret) { secret.Data["tls.key"] = []byte("damaged") },
	} {
		before := r.secret()["tls.crt"]
		edit(r, own, secretName, damage)
		must.Eventually(r, func() error {
			if now := r.secret()["tls.crt"]; len(now) == 0 || bytes.Equal(now, before) {
				return errors.New("there is no new certificate")
			}
			return nil
		})
		r.awaitAnswer()
	}
}

func (r *release) secret() map[string][]byte { return get[corev1.Secret](r, own, secretName).Data }

func (r *release) encoded(certificate []byte, err error) []byte {
	must.Succeed(r, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
}

func (r *release) pair(data map[string][]byte, name string) tls.Certificate {
	pair, err := tls.X509KeyPair(data[name+".crt"], data[name+".key"])
	must.Succeed(r, err)
	return pair
}

// age leaves a certificate of the Secret a month of its life, and waits for its renewal.
func (r *release) age(name string) {
	edit(r, own, secretName, func(secret *corev1.Secret) {
		authority, old := r.pair(secret.Data, "ca"), r.pair(secret.Data, name).Leaf
		passed := time.Until(old.NotAfter).Truncate(time.Second) - 30*day
		old.NotBefore, old.NotAfter = old.NotBefore.Add(-passed), old.NotAfter.Add(-passed)
		secret.Data[name+".crt"] = r.encoded(x509.CreateCertificate(rand.Reader, old, authority.Leaf, old.PublicKey, authority.PrivateKey))
	})
	must.Eventually(r, func() error {
		if end := r.pair(r.secret(), name).Leaf.NotAfter; time.Until(end) < year-day {
			return fmt.Errorf("%s.crt ends at %s", name, end)
		}
		return nil
	})
}

// awaitAnswer waits until the replica serves what the Secret has, and the API server accepts that on a new connection.
func (r *release) awaitAnswer() {
	r.Helper()
	must.Eventually(r, func() error {
		data, roots := r.secret(), x509.NewCertPool()
		roots.AppendCertsFromPEM(data["ca.crt"])
		connection, err := tls.Dial("tcp", r.replica.webhook, &tls.Config{ServerName: serverName, RootCAs: roots})
		if err != nil {
			return err
		}
		defer connection.Close()
		if !connection.ConnectionState().PeerCertificates[0].Equal(r.pair(data, "tls").Leaf) {
			return errors.New("the replica serves an earlier certificate")
		}
		return nil
	})
	r.service.route(r.replica.webhook)
	must.Eventually(r, func() error { return r.tryResize(shop) })
}

func (r *release) checkTrusted(authority []byte) error {
	for _, hook := range get[admissionv1.MutatingWebhookConfiguration](r, "", "stowage").Webhooks {
		if !bytes.Equal(hook.ClientConfig.CABundle, authority) {
			return fmt.Errorf("%s has another caBundle", hook.Name)
		}
	}
	return nil
}

// revoke takes one right out of the operator's ClusterRole.
func (r *release) revoke(verb, group, resource string) (restore func()) {
	rules := get[rbacv1.ClusterRole](r, "", "stowage").Rules
	edit(r, "", "stowage", func(role *rbacv1.ClusterRole) {
		role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
			return slices.Contains(rule.Verbs, verb) && slices.Contains(rule.Resources, resource)
		})
	})
	r.awaitRight("system:serviceaccount:"+own+":stowage", doctor.Right{Verb: verb, Group: group, Resource: resource, Name: "stowage"}, false)
	return func() { edit(r, "", "stowage", func(role *rbacv1.ClusterRole) { role.Rules = rules }) }
}

func (r *release) awaitRight(user string, right doctor.Right, want bool) {
	must.Eventually(r, func() error {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &right}}
		if r.create(review); review.Status.Allowed != want {
			return fmt.Errorf("whether %s may %+v: %t", user, right, review.Status.Allowed)
		}
		return nil
	})
}
