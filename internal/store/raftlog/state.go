package raftlog

import (
	"sync"
	"time"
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
}

func (s *state[R]) apply(e *logEntry) []R {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := max(s.header.Now, e.time)
	s.header.Now = now
	if e.resume {
		s.machine.Resume(now)
	}
	s.machine.Advance(now)
	results := make([]R, len(e.commands))
	for i, command := range e.commands {
		s.header.Written = true
		results[i] = s.machine.Apply(now, command)
	}
	return results
}

// begin starts an epoch. Nothing else may be using s.
func (s *state[R]) begin(identity Identity) {
	s.header.Identity, s.header.Began = identity, s.header.Now
	s.machine.Begin(s.header.Now, identity)
}

func (s *state[R]) current() header {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.header
}

func (s *state[R]) deadline() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.Deadline()
}
