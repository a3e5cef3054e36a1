// Package statedir keeps the secret in a state directory, and derives from it
// the IDs that stay the same across restarts and the tokens that prove ownership.
package statedir

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/lookup/catalog"
)

// fileName holds the secret, in hexadecimal.
const fileName = "identity"

// A Secret is shared by the processes that use one state directory.
type Secret struct {
	key [32]byte
	dir string // empty if ephemeral
}

// Ephemeral returns a secret that ends with the process.
func Ephemeral() *Secret {
	s := new(Secret)
	rand.Read(s.key[:])
	return s
}

// Public returns a secret that every process can have by its name. It is for
// items that several hosts hold in turn, and proves nothing about the holder.
func Public(name string) *Secret { return &Secret{key: sha256.Sum256([]byte(name))} }

// Dir returns dir, or the user's state directory for Djinn if that is empty.
func Dir(dir string) (string, error) {
	if dir != "" {
		return dir, nil
	}
	base := os.Getenv("XDG_STATE_HOME")
	var err error
	switch {
	case filepath.IsAbs(base):
	case runtime.GOOS == "windows":
		base, err = os.UserCacheDir() // the profile's local part, which does not roam to other machines
	case runtime.GOOS == "darwin":
		base, err = os.UserConfigDir()
	default:
		base, err = os.UserHomeDir()
		base = filepath.Join(base, ".local", "state")
	}
	if err != nil {
		return "", fmt.Errorf("no state directory (name one with --state or DJINN_STATE): %w", err)
	}
	return filepath.Join(base, "djinn"), nil
}

// Read returns the secret in a state directory, as Dir names it. If there is
// none, the error matches fs.ErrNotExist.
func Read(dir string) (*Secret, error) {
	dir, err := Dir(dir)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, fileName)
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	s := &Secret{dir: dir}
	key, err := hex.DecodeString(strings.TrimSpace(string(text)))
	if err != nil || len(key) != len(s.key) {
		return nil, fault.Invalidf("%s is damaged: restore it, or delete it to get new IDs", path)
	}
	copy(s.key[:], key)
	return s, nil
}

// Open is Read, but creates the secret if there is none.
func Open(dir string) (*Secret, error) {
	dir, err := Dir(dir)
	if err != nil {
		return nil, err
	}
	s, err := Read(dir)
	if !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	if err := create(dir); err != nil {
		return nil, fmt.Errorf("state directory: %w", err)
	}
	return Read(dir)
}

// create holds a lock so that, of two first runs, both end up with one secret.
func create(dir string) error {
	if err := MkdirAll(dir); err != nil {
		return err
	}
	path := filepath.Join(dir, fileName)
	lock, err := lockFile(path+".lock", true)
	if err != nil {
		return err
	}
	defer lock.Close()
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	return ReplaceFile(path, func(w io.Writer) error {
		_, err := fmt.Fprintf(w, "%x\n", Ephemeral().key)
		return err
	})
}

// derive hashes the secret with parts. Only half of the hash leaves it, so it cannot be extended.
func (s *Secret) derive(purpose string, parts ...string) [16]byte {
	input := append(make([]byte, 0, 128), s.key[:]...)
	input = append(append(input, purpose...), 0)
	for _, part := range parts {
		input = append(binary.AppendUvarint(input, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(input)
	return [16]byte(sum[:])
}

// ID returns the UUID that this secret always gives to these parts.
func (s *Secret) ID(parts ...string) uuid.UUID { return AsUUID(s.derive("id", parts...)) }

// AsUUID marks hashed bytes as a UUID of version 8, the one for custom schemes.
func AsUUID(b [16]byte) uuid.UUID {
	b[6], b[8] = b[6]&0x0f|0x80, b[8]&0x3f|0x80
	return b
}

// Owner returns the token that owns an item at one registrar. It is of no use at another.
func (s *Secret) Owner(registrar, item uuid.UUID) catalog.Token {
	return s.derive("owner", string(registrar[:]), string(item[:]))
}

// Admin returns the token that removes any item at a registrar that has this secret.
func (s *Secret) Admin(registrar uuid.UUID) catalog.Token {
	return s.derive("admin", string(registrar[:]))
}

// Claim marks an item as held by this process until the lock is closed. It fails
// with ErrLocked if another process that shares the state directory holds it.
func (s *Secret) Claim(item uuid.UUID) (*Lock, error) {
	if s.dir == "" {
		return nil, nil
	}
	return TryLock(filepath.Join(s.dir, "held", item.String()))
}

type contextKey struct{}

// With returns a context under which clients and registrars use s, whatever their state directory.
func With(ctx context.Context, s *Secret) context.Context {
	return context.WithValue(ctx, contextKey{}, s)
}

// From returns the secret that With put in ctx, or nil.
func From(ctx context.Context) *Secret {
	s, _ := ctx.Value(contextKey{}).(*Secret)
	return s
}
