// Package certificate owns the certificates of workloads: making them, checking them, and connecting with them.
package certificate

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"time"
)

// Bundle is a certificate with its key, and the authorities to trust, in PEM.
type Bundle struct{ Certificate, Key, Authority []byte }

// Check makes sure that servers which all have this bundle accept each other.
func (b Bundle) Check(now time.Time) error {
	pair, roots, err := b.parse()
	if err != nil {
		return err
	}
	var chain []*x509.Certificate
	for _, encoded := range pair.Certificate {
		link, err := x509.ParseCertificate(encoded)
		if err != nil {
			return err
		}
		chain = append(chain, link)
	}
	if err := verify(chain, roots, x509.ExtKeyUsageServerAuth, now); err != nil {
		return err
	}
	if err := verify(chain, roots, x509.ExtKeyUsageClientAuth, now); err != nil {
		return fmt.Errorf("servers are each other's clients, so it needs the usage client auth too: %w", err)
	}
	return nil
}

// Client presents the certificate, and trusts any server that the authorities have signed. Pods are reached by their
// addresses, which no certificate names.
func (b Bundle) Client() (*tls.Config, error) {
	pair, roots, err := b.parse()
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		Certificates:       []tls.Certificate{pair},
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			return verify(state.PeerCertificates, roots, x509.ExtKeyUsageServerAuth, time.Now())
		},
	}, nil
}

// Server presents the certificate, and verifies a client's if it has one. What needs one has to check.
func (b Bundle) Server() (*tls.Config, error) {
	pair, roots, err := b.parse()
	return &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: roots, ClientAuth: tls.VerifyClientCertIfGiven}, err
}

// Covers makes sure that the certificate is for a host.
func (b Bundle) Covers(host string) error {
	pair, _, err := b.parse()
	if err != nil {
		return err
	}
	return pair.Leaf.VerifyHostname(host)
}

func (b Bundle) parse() (tls.Certificate, *x509.CertPool, error) {
	pair, err := b.Pair()
	roots := x509.NewCertPool()
	if err == nil && !roots.AppendCertsFromPEM(b.Authority) {
		err = errors.New("ca.crt has no certificate in PEM")
	}
	return pair, roots, err
}

func verify(chain []*x509.Certificate, roots *x509.CertPool, usage x509.ExtKeyUsage, now time.Time) error {
	intermediates := x509.NewCertPool()
	for _, link := range chain[1:] {
		intermediates.AddCert(link)
	}
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{usage}, CurrentTime: now})
	// The library's words have the present time in them, and so would never be the same twice.
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return fmt.Errorf("a certificate is valid only from %s to %s", invalid.Cert.NotBefore.Format(time.RFC3339), invalid.Cert.NotAfter.Format(time.RFC3339))
	}
	return err
}
