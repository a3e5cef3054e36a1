package secure

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"sync"
)

// A sealed datagram is a salt, a counter, and the AES-256-GCM of the payload.
// The salt is drawn afresh for each run, and the run's key is derived from it,
// so a restart never repeats a nonce under one key.
const (
	saltSize   = 16
	headerSize = saltSize + 8
	tagSize    = 16
	nonceSize  = 12

	// runLength keeps the use of one derived key far inside GCM's bounds.
	runLength = 1 << 24
	// maxRuns bounds the senders' runs that are remembered.
	maxRuns = 4096
)

// Why [Sealer.Open] drops a datagram.
var (
	ErrForged   = errors.New("datagram is not sealed with an accepted key")
	ErrReplayed = errors.New("datagram was seen before, or is too old to tell")
)

// A Sealer encrypts and authenticates datagrams under the group's shared key.
// In an open group it passes them through. It is safe for concurrent use.
//
// It rejects repeats of what it has opened itself. It cannot know what was sent
// before it existed, so a protocol must learn where each sender's stream stands
// over a connection, and ignore what is older.
type Sealer struct {
	credentials *Credentials
	purpose     string

	sealing sync.Mutex
	own     *run
	counter uint64

	opening sync.Mutex
	runs    map[[saltSize]byte]*run
	opened  uint64
}

type run struct {
	salt     [saltSize]byte
	key      *groupKey
	aead     cipher.AEAD
	nonce    [nonceSize]byte
	seen     window
	lastUsed uint64
}

// NewSealer returns a sealer with ctx's credentials. It opens only what was
// sealed for the same purpose, such as "bus".
func NewSealer(ctx context.Context, purpose string) *Sealer {
	return &Sealer{credentials: From(ctx), purpose: purpose, runs: map[[saltSize]byte]*run{}}
}

// Allowed reports whether datagrams may be used at all. A site CA has no key
// that all share, so there they may not, and Seal panics.
func (s *Sealer) Allowed() bool {
	return s.credentials == nil || !s.credentials.current.Load().isSite()
}

// Overhead is how many bytes Seal adds.
func (s *Sealer) Overhead() int {
	if s.credentials == nil {
		return 0
	}
	return headerSize + tagSize
}

func (s *Sealer) newRun(key *groupKey, salt [saltSize]byte) *run {
	block := must(aes.NewCipher(key.secret.derive("djinn datagram 1 "+s.purpose, salt[:])))
	return &run{salt: salt, key: key, aead: must(cipher.NewGCM(block))}
}

func (r *run) nonceFor(counter uint64) []byte {
	binary.BigEndian.PutUint64(r.nonce[nonceSize-8:], counter)
	return r.nonce[:]
}

// Seal appends the sealed payload to dst, which must not overlap it. Seal again
// for each resend: a receiver opens the same bytes only once.
func (s *Sealer) Seal(dst, payload []byte) []byte {
	if s.credentials == nil {
		return append(dst, payload...)
	}
	key := s.credentials.current.Load().keys[0]
	s.sealing.Lock()
	defer s.sealing.Unlock()
	if s.own == nil || s.own.key != key || s.counter == runLength {
		var salt [saltSize]byte
		rand.Read(salt[:])
		s.own, s.counter = s.newRun(key, salt), 0
	}
	s.counter++
	dst = binary.BigEndian.AppendUint64(append(dst, s.own.salt[:]...), s.counter)
	return s.own.aead.Seal(dst, s.own.nonceFor(s.counter), payload, nil)
}

// Open appends the payload of a datagram to dst, which must not overlap it.
func (s *Sealer) Open(dst, datagram []byte) ([]byte, error) {
	if s.credentials == nil {
		return append(dst, datagram...), nil
	}
	if len(datagram) < headerSize+tagSize {
		return nil, ErrForged
	}
	m := s.credentials.current.Load()
	salt, counter := [saltSize]byte(datagram), binary.BigEndian.Uint64(datagram[saltSize:])
	s.opening.Lock()
	defer s.opening.Unlock()
	if known := s.runs[salt]; known != nil {
		if m.accepted(known.key.public) == nil {
			return nil, ErrForged
		}
		return s.open(known, dst, counter, datagram[headerSize:])
	}
	for _, key := range m.keys {
		r := s.newRun(key, salt)
		if payload, err := s.open(r, dst, counter, datagram[headerSize:]); err == nil {
			s.remember(r)
			return payload, nil
		}
	}
	return nil, ErrForged
}

func (s *Sealer) open(r *run, dst []byte, counter uint64, sealed []byte) ([]byte, error) {
	payload, err := r.aead.Open(dst, r.nonceFor(counter), sealed, nil)
	if err != nil {
		return nil, ErrForged
	}
	if !r.seen.admit(counter) {
		return nil, ErrReplayed
	}
	s.opened++
	r.lastUsed = s.opened
	return payload, nil
}

// remember makes room by forgetting the run that has been quiet for longest.
func (s *Sealer) remember(r *run) {
	if len(s.runs) >= maxRuns {
		quietest := r
		for _, other := range s.runs {
			if other.lastUsed < quietest.lastUsed {
				quietest = other
			}
		}
		delete(s.runs, quietest.salt)
	}
	s.runs[r.salt] = r
}

// windowSize is how far out of order a datagram may arrive.
const windowSize = 4096

// A window remembers which of the latest counters have been seen.
type window struct {
	highest uint64
	bits    [windowSize / 64]uint64
}

// admit reports whether counter is new, and marks it as seen.
func (w *window) admit(counter uint64) bool {
	if counter > w.highest {
		for i := range min(counter-w.highest, windowSize) {
			word, bit := w.slot(counter - i)
			*word &^= bit
		}
		w.highest = counter
	}
	word, bit := w.slot(counter)
	if w.highest-counter >= windowSize || *word&bit != 0 {
		return false
	}
	*word |= bit
	return true
}

func (w *window) slot(counter uint64) (word *uint64, bit uint64) {
	return &w.bits[counter%windowSize/64], 1 << (counter % 64)
}
