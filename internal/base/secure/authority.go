package secure

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/djinn/djinn/internal/base/fault"
)

// isName admits the names that an ACL can spell, and a certificate can hold.
func isName(name string) bool {
	return name != "" && utf8.RuneCountInString(name) <= 64 && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._@-", r)
	})
}

// An Authority is a site CA.
type Authority struct {
	certificate *x509.Certificate
	key         crypto.PrivateKey
}

// NewAuthority makes a site CA that lasts from now for the given time.
func NewAuthority(name string, now time.Time, lasts time.Duration) (*Authority, error) {
	key := newPrivateKey()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: now, NotAfter: now.Add(lasts),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fault.Invalidf("%w", err)
	}
	certificate, err := x509.ParseCertificate(der)
	return &Authority{certificate: certificate, key: key}, err
}

// LoadAuthority reads a file that holds what [Authority.PEM] returned.
func LoadAuthority(path string) (*Authority, error) {
	text, err := readText(path)
	if err != nil {
		return nil, fault.Invalidf("CA file: %w", err)
	}
	pair, err := tls.X509KeyPair([]byte(text), []byte(text))
	if err != nil {
		return nil, fault.Invalidf("CA file %s: %w", path, err)
	}
	if !pair.Leaf.IsCA {
		return nil, fault.Invalidf("CA file %s holds an identity, not a CA; make one with `djinn ca new`", path)
	}
	return &Authority{certificate: pair.Leaf, key: pair.PrivateKey}, nil
}

// PEM returns the CA's private key and certificate.
func (a *Authority) PEM() []byte {
	return slices.Concat(privatePEM(a.key), certificatePEM(a.certificate.Raw))
}

// Issue returns a key file for who: a new private key, its certificate, and the CA's.
func (a *Authority) Issue(who Identity, now time.Time, lasts time.Duration) ([]byte, error) {
	if !isName(who.Name) {
		return nil, fault.Invalidf("name %q must be 1 to 64 letters, digits and . _ @ -", who.Name)
	}
	if now.Before(a.certificate.NotBefore) || now.After(a.certificate.NotAfter) {
		return nil, fault.Invalidf("the CA is valid from %s to %s, and this clock says %s",
			a.certificate.NotBefore.Format(time.DateTime), a.certificate.NotAfter.Format(time.DateTime), now.UTC().Format(time.DateTime))
	}
	key := newPrivateKey()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: who.Name}, NotBefore: now, NotAfter: now.Add(lasts),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}
	if who.Server {
		template.Subject.OrganizationalUnit = []string{serverUnit}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	return slices.Concat(privatePEM(key), certificatePEM(der), certificatePEM(a.certificate.Raw)), nil
}

func newPrivateKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func privatePEM(key crypto.PrivateKey) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
