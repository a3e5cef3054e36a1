package raftlog

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/djinn/djinn/internal/store/wire"
)

// A header is the replicated state that the machine does not keep. Snapshots store it.
type header struct {
	Identity Identity
	// Began is the logged time at which the epoch did.
	Began, Now time.Duration
	// Written says that some command has run.
	Written bool
}

// state applies entries to the machine.
type state[R any] struct {
	mu      sync.Mutex // held across every call of the machine
	machine Machine[R]
	header  header
	version atomic.Uint32 // written under mu
	due     atomic.Int64  // the machine's deadline after the last entry
}

func (s *state[R]) apply(e *logEntry) ([]R, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.version > wire.Newest {
		return nil, fmt.Errorf("it moves the store to version %d, and this program has version %d", e.version, wire.Newest)
	}
	now := max(s.header.Now, e.time)
	s.header.Now = now
	s.upgrade(e.version)
	if e.resume {
		s.machine.Resume(now)
	}
	s.machine.Advance(now)
	results := make([]R, len(e.commands))
	for i, command := range e.commands {
		s.header.Written = true
		results[i] = s.machine.Apply(now, command)
		if err := s.machine.Halted(); err != nil {
			return nil, err
		}
	}
	s.due.Store(int64(s.machine.Deadline()))
	return results, nil
}

func (s *state[R]) upgrade(version wire.Version) {
	if version > s.version.Load() {
		s.machine.Upgrade(s.header.Now, version)
		s.version.Store(version)
	}
}

// begin starts an epoch, which has one member and so the newest version. Nothing else may be using s.
func (s *state[R]) begin(identity Identity) {
	s.upgrade(wire.Newest)
	s.header.Identity, s.header.Began = identity, s.header.Now
	s.machine.Begin(s.header.Now, identity)
}

func (s *state[R]) current() header {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.header
}

func (s *state[R]) size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.Size()
}

func (s *state[R]) deadline() time.Duration { return time.Duration(s.due.Load()) }
