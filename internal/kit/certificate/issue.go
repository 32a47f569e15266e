package certificate

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"slices"
	"time"
)

const (
	authorityLifetime = 10 * 365 * 24 * time.Hour
	// clockSlack lets a node whose clock is behind accept a new certificate.
	clockSlack = time.Hour
)

// RenewAuthority returns an authority that is not due for renewal: the given one, if it will do. A renewed one keeps
// its key and name, so that whoever trusts the old certificate or the new accepts what either has signed.
func RenewAuthority(old Bundle, name string, now time.Time) (Bundle, error) {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		NotBefore: now.Add(-clockSlack), NotAfter: now.Add(authorityLifetime),
	}
	if len(old.Key) == 0 && len(old.Certificate) == 0 {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			return Bundle{}, err
		}
		return sign(template, template, key, key)
	}
	pair, key, err := signerOf(old)
	if err != nil || !due(pair.Leaf, now) {
		return old, err
	}
	template.RawSubject, template.SubjectKeyId = pair.Leaf.RawSubject, pair.Leaf.SubjectKeyId
	return sign(template, template, key, key)
}

// Renew returns a certificate for some names, as server and as client, that is not due for renewal: the given one,
// if it will do.
func Renew(old, authority Bundle, names []string, lifetime time.Duration, now time.Time) (Bundle, error) {
	pair, err := old.Pair()
	if err == nil && bytes.Equal(old.Authority, authority.Certificate) && slices.Equal(pair.Leaf.DNSNames, names) &&
		lifetimeOf(pair.Leaf) == lifetime.Truncate(time.Second) && !due(pair.Leaf, now) {
		return old, nil
	}
	issuer, issuerKey, err := signerOf(authority)
	if err != nil {
		return Bundle{}, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Bundle{}, err
	}
	now = now.Truncate(time.Second)
	renewed, err := sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: names[0]}, DNSNames: names, NotBefore: now.Add(-clockSlack), NotAfter: now.Add(lifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, issuer.Leaf, key, issuerKey)
	renewed.Authority = authority.Certificate
	return renewed, err
}

func lifetimeOf(certificate *x509.Certificate) time.Duration {
	return certificate.NotAfter.Sub(certificate.NotBefore) - clockSlack
}

func due(certificate *x509.Certificate, now time.Time) bool {
	return certificate.NotAfter.Sub(now) < lifetimeOf(certificate)/3
}

func signerOf(authority Bundle) (tls.Certificate, crypto.Signer, error) {
	pair, err := authority.Pair()
	if err != nil {
		return pair, nil, err
	}
	key, ok := pair.PrivateKey.(crypto.Signer)
	if !ok {
		return pair, nil, fmt.Errorf("a key of type %T cannot sign", pair.PrivateKey)
	}
	return pair, key, nil
}

func sign(template, issuer *x509.Certificate, key, issuerKey crypto.Signer) (Bundle, error) {
	signed, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), issuerKey)
	if err != nil {
		return Bundle{}, err
	}
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	return Bundle{
		Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}),
		Key:         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encodedKey}),
	}, err
}
