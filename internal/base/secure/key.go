package secure

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
)

const (
	keyPrefix = "djinn-key-"
	maxKeys   = 16
)

// A Key is a secret that a group shares.
type Key [32]byte

// NewKey returns a random key.
func NewKey() Key {
	var key Key
	rand.Read(key[:])
	return key
}

// Text is the key as a key file spells it.
func (k Key) Text() string { return keyPrefix + hex.EncodeToString(k[:]) }

// Fingerprint names the key in messages without giving it away.
func (k Key) Fingerprint() string { return fingerprint(newGroupKey(k).public) }

// ParseKey reverses [Key.Text]. Its error never repeats the text, which may be a secret.
func ParseKey(text string) (Key, error) {
	digits, prefixed := strings.CutPrefix(text, keyPrefix)
	secret, err := hex.DecodeString(digits)
	if !prefixed || err != nil || len(secret) != len(Key{}) {
		return Key{}, errors.New("not a key: want " + keyPrefix + " and 64 hexadecimal digits, as `djinn key new` writes")
	}
	return Key(secret), nil
}

func parseKeyFile(text string) (*material, error) {
	if strings.Contains(text, "-----BEGIN ") {
		return parseIdentity(text)
	}
	var keys []Key
	for line, words := range statements(text) {
		for _, word := range words {
			key, err := ParseKey(word)
			if err != nil {
				return nil, fmt.Errorf("line %d: %w", line, err)
			}
			keys = append(keys, key)
		}
	}
	switch {
	case len(keys) == 0:
		return nil, errors.New("it holds no key; make one with `djinn key new`")
	case len(keys) > maxKeys:
		return nil, fault.Limit("keys per file", len(keys), maxKeys)
	}
	return sharedMaterial(keys), nil
}

// A groupKey is a Key with the signing key that every holder derives from it.
// Signing a TLS handshake with that proves membership, and needs no clock.
type groupKey struct {
	secret  Key
	private ed25519.PrivateKey
	public  ed25519.PublicKey
}

func newGroupKey(secret Key) *groupKey {
	private := ed25519.NewKeyFromSeed(secret.derive("djinn tls 1", nil))
	return &groupKey{secret: secret, private: private, public: private.Public().(ed25519.PublicKey)}
}

// derive returns 32 bytes that are of no use for any other purpose or salt.
func (k Key) derive(purpose string, salt []byte) []byte {
	return must(hkdf.Key(sha256.New, k[:], salt, purpose, 32))
}

func fingerprint(public ed25519.PublicKey) string {
	sum := sha256.Sum256(public)
	return hex.EncodeToString(sum[:4])
}

func sharedMaterial(secrets []Key) *material {
	m := &material{self: Identity{Server: true}}
	for _, secret := range secrets {
		m.keys = append(m.keys, newGroupKey(secret))
	}
	used := m.keys[0]
	// Peers look only at the public key. The rest is there because TLS wants a certificate.
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: time.Unix(0, 0), NotAfter: time.Unix(0, 0)}
	der := must(x509.CreateCertificate(rand.Reader, template, template, used.public, used.private))
	m.certificate = tls.Certificate{Certificate: [][]byte{der}, PrivateKey: used.private}
	return m
}

// accepted returns the key that goes with public, or nil.
func (m *material) accepted(public ed25519.PublicKey) *groupKey {
	if i := slices.IndexFunc(m.keys, func(key *groupKey) bool { return key.public.Equal(public) }); i >= 0 {
		return m.keys[i]
	}
	return nil
}

// must is for calls that fail only when their fixed parameters are wrong.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
