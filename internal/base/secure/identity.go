package secure

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"
)

// serverUnit is the organizational unit that marks a server's certificate.
const serverUnit = "djinn-server"

// An Identity is who a party has proved to be.
type Identity struct {
	// Name is the common name that a site CA certified. A shared key proves none.
	Name string
	// Server says that the party may act as a Djinn server, which no ACL limits.
	// Every holder of a shared key may.
	Server bool
}

func identityOf(leaf *x509.Certificate) (Identity, error) {
	if leaf.Subject.CommonName == "" {
		return Identity{}, errors.New("the certificate has no common name")
	}
	return Identity{Name: leaf.Subject.CommonName, Server: slices.Contains(leaf.Subject.OrganizationalUnit, serverUnit)}, nil
}

// parseIdentity reads PEM: a private key, its certificate, any intermediates,
// and the self-signed certificates of the authorities to trust.
func parseIdentity(text string) (*material, error) {
	m := &material{authorities: x509.NewCertPool()}
	var own, issuers []byte
	var chain []*x509.Certificate
	trusted := 0
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		switch {
		case err != nil:
			return nil, err
		case !certificate.IsCA:
			own, chain = append(own, pem.EncodeToMemory(block)...), slices.Insert(chain, 0, certificate)
		case bytes.Equal(certificate.RawIssuer, certificate.RawSubject):
			m.authorities.AddCert(certificate)
			trusted++
		default:
			issuers, chain = append(issuers, pem.EncodeToMemory(block)...), append(chain, certificate)
		}
	}
	if own == nil {
		return nil, errors.New("it holds no host's or person's certificate; make one with `djinn ca issue`")
	}
	if trusted == 0 {
		return nil, errors.New("it lacks the site CA's own certificate; append that")
	}
	var err error
	if m.certificate, err = tls.X509KeyPair(append(own, issuers...), []byte(text)); err != nil {
		return nil, err
	}
	m.certificate.Leaf = chain[0]
	if m.self, err = m.verifyChain(chain, time.Time{}); err != nil {
		return nil, err
	}
	return m, nil
}

// verifyChain checks a chain, leaf first. A clock that is behind the issue of
// either side's certificate is wrong, so the later of those dates stands in for it.
func (m *material) verifyChain(chain []*x509.Certificate, now time.Time) (Identity, error) {
	options := x509.VerifyOptions{
		Roots: m.authorities, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		CurrentTime: slices.MaxFunc([]time.Time{now, m.certificate.Leaf.NotBefore, chain[0].NotBefore}, time.Time.Compare),
	}
	for _, issuer := range chain[1:] {
		options.Intermediates.AddCert(issuer)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return Identity{}, fmt.Errorf("the certificate of %.64q is not accepted: %w", chain[0].Subject.CommonName, err)
	}
	return identityOf(chain[0])
}
