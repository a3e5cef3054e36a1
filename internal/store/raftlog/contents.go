package raftlog

import (
	"cmp"
	"io"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"
)

// Contents are the state of a store that is not running. [Create] and [OpenMemory] use them up.
type Contents[R any] struct{ state *state[R] }

// Seed returns an empty store, held in machine, which must be new.
func Seed[R any](machine Machine[R], identity Identity) *Contents[R] {
	s := &state[R]{machine: machine}
	s.begin(identity)
	return &Contents[R]{s}
}

// Load reads a backup to its end, into machine.
func Load[R any](machine Machine[R], backup io.Reader) (*Contents[R], error) {
	s := &state[R]{machine: machine}
	if _, err := s.restore(backup); err != nil {
		return nil, err
	}
	return &Contents[R]{s}, nil
}

// Salvage reads everything in dir, which must not be open, into machine. That
// includes entries that no majority confirmed.
func Salvage[R any](machine Machine[R], dir string) (*Contents[R], error) {
	f := newFSM(&state[R]{machine: machine})
	_, err := inspect(dir, f, func(l *raft.Log) {
		if l.Type == raft.LogCommand {
			f.Apply(l)
		}
	})
	if err = cmp.Or(err, f.err()); err != nil {
		return nil, err
	}
	return &Contents[R]{f.state}, nil
}

// Machine is the one that holds the contents.
func (c *Contents[R]) Machine() Machine[R] { return c.state.machine }

// Write writes the contents as a backup.
func (c *Contents[R]) Write(w io.Writer) error { return c.state.snapshot()(w) }

// Reseed starts a new epoch that is identity's or later. The store keeps its ID,
// unless it changes its name and so is a copy.
func (c *Contents[R]) Reseed(identity Identity) {
	s := c.state
	if s.header.Identity.Name == identity.Name {
		identity.ID = s.header.Identity.ID
	}
	identity.Epoch = max(identity.Epoch, s.header.nextEpoch())
	s.begin(identity)
	s.header.Written = true
}

// take leaves c empty, so that it holds no memory.
func (c *Contents[R]) take() (s *state[R]) {
	s, c.state = c.state, nil
	return s
}

// NewIdentity returns the identity of a store that starts at the given time.
func NewIdentity(name string, id uuid.UUID, now time.Time) Identity {
	return Identity{Name: name, ID: id, Epoch: uint64(max(now.UnixMicro(), 1))}
}

// nextEpoch is the least epoch that passes the tokens of this one, even if the
// wall clock is wrong. No store grants a token every microsecond.
func (h header) nextEpoch() uint64 {
	return h.Identity.Epoch + uint64((h.Now - h.Began).Microseconds()) + 1
}

// Successor returns the identity that follows l's at the given time.
func (l *Log[R]) Successor(now time.Time) Identity {
	h := l.state.current()
	h.Now = l.Now()
	next := NewIdentity(h.Identity.Name, h.Identity.ID, now)
	next.Epoch = max(next.Epoch, h.nextEpoch())
	return next
}
