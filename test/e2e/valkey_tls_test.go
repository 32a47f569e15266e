//go:build e2e

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"maps"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

// The steps for users fill the wait for a renewal.
func TestValkeyWithGeneratedTLSUsersAndExporter(t *testing.T) {
	v := startValkey(parallel(t), withExporter, func(s *valkeySpec) {
		s.TLS = &v1alpha1.TLS{Duration: &metav1.Duration{Duration: time.Minute}}
	})
	first := servedCertificates(v)
	v.Undisturbed(func() {
		v.Step("every connection is encrypted", func(*testing.T) { expectOnlyTLS(v) })
		v.Step("the exporter serves metrics", func(*testing.T) { awaitMetrics(v) })
		usersSteps(v)
		v.Step("the certificate is renewed live", func(*testing.T) { v.Planned(func() { awaitRenewed(v, first) }) })
		v.Step("the exporter still serves metrics", func(*testing.T) { awaitMetrics(v) })
	})
	// A restart makes new links for replication and the bus, with the new certificate and passwords.
	killPrimary(v)
}

func TestValkeyWithTheUsersOwnCertificate(t *testing.T) {
	n := parallel(t)
	name, issue := n.Valkey("db").ServerName(), newAuthority(t)
	n.Add(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "own"}, Type: corev1.SecretTypeTLS, Data: issue(name)})
	v := startValkey(n, func(s *valkeySpec) { s.TLS = &v1alpha1.TLS{SecretName: "own"} })
	expectOnlyTLS(v)
	first := servedCertificates(v)

	v.Undisturbed(func() {
		v.Planned(func() {
			cluster.Edit(n, "own", func(secret *corev1.Secret) { secret.Data = issue(name) })
			awaitRenewed(v, first)
		})
	})
}

func expectOnlyTLS(v *cluster.Valkey) {
	v.T.Helper()
	v.ExpectSetting("port", "0")
	v.ExpectSetting("tls-replication", "yes")
	v.ExpectSetting("tls-cluster", "yes")
	plain := v.Endpoint()
	plain.TLS = nil
	if _, err := plain.Ask(plain.Host, "PING"); err == nil {
		v.T.Error("a client without TLS got an answer")
	}
}

// servedCertificates are serial numbers, by address.
func servedCertificates(v *cluster.Valkey) map[string]string {
	v.T.Helper()
	serials := map[string]string{}
	for _, server := range v.Servers() {
		connection, err := tls.Dial("tcp", cluster.Address(server.IP), v.Endpoint().TLS)
		must.Succeed(v.T, err)
		serials[server.IP] = connection.ConnectionState().PeerCertificates[0].SerialNumber.String()
		connection.Close()
	}
	return serials
}

func awaitRenewed(v *cluster.Valkey, before map[string]string) {
	v.T.Helper()
	cluster.Eventually(v.T, func() error {
		stale := servedCertificates(v)
		maps.DeleteFunc(stale, func(ip, serial string) bool { return serial != before[ip] })
		if len(stale) > 0 {
			return fmt.Errorf("these servers have their old certificate: %v", stale)
		}
		return nil
	})
}

// newAuthority returns what issues the content of a Secret for a name.
func newAuthority(t *testing.T) func(name string) map[string][]byte {
	t.Helper()
	newKey := func() *ecdsa.PrivateKey {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must.Succeed(t, err)
		return key
	}
	encode := func(kind string, der []byte, err error) []byte {
		must.Succeed(t, err)
		return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
	}
	from, until := time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	signer, authority := newKey(), &x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	sign := func(certificate *x509.Certificate, key *ecdsa.PrivateKey) []byte {
		der, err := x509.CreateCertificate(rand.Reader, certificate, authority, key.Public(), signer)
		return encode("CERTIFICATE", der, err)
	}
	root := sign(authority, signer)
	return func(name string) map[string][]byte {
		key := newKey()
		der, err := x509.MarshalPKCS8PrivateKey(key)
		return map[string][]byte{"ca.crt": root, "tls.key": encode("PRIVATE KEY", der, err), "tls.crt": sign(&x509.Certificate{
			Subject: pkix.Name{CommonName: "db"}, DNSNames: []string{name}, NotBefore: from, NotAfter: until,
			KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		}, key)}
	}
}
