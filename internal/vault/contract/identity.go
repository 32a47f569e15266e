package contract

import (
	"crypto/tls"
	"errors"
	"time"

	"stowage.dev/stowage/internal/kit/certificate"
)

// NewIdentity makes the value of Shared.Identity.
func NewIdentity(now time.Time) (certificate.Bundle, error) {
	return certificate.RenewAuthority(certificate.Bundle{}, "stowage agent", now)
}

// MutualTLS is for both ends, which accept only a peer that has the same identity. No authority, name or date counts,
// so nobody else can be issued a certificate that will do, and none expires while Vault is sealed.
func MutualTLS(identity certificate.Bundle) (*tls.Config, error) {
	pair, err := identity.Pair()
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS13, ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !state.PeerCertificates[0].Equal(pair.Leaf) {
				return errors.New("the peer does not belong to this VaultService")
			}
			return nil
		},
	}, nil
}
