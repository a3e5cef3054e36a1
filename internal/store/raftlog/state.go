package raftlog

import (
	"sync"
	"time"
)

// A header is the replicated state that the machine does not keep.
type header struct {
	identity Identity
	// began is the logged time at which the epoch did.
	began time.Duration
	now   time.Duration
	// written says that some command has run.
	written bool
}

// state applies entries to the machine.
type state[R any] struct {
	mu      sync.Mutex // held across every call of the machine
	machine Machine[R]
	header  header
}

func (s *state[R]) apply(e *entry) []R {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := max(s.header.now, e.time)
	s.header.now = now
	if e.resume {
		s.machine.Resume(now)
	}
	s.machine.Advance(now)
	results := make([]R, len(e.commands))
	for i, command := range e.commands {
		s.header.written = true
		results[i] = s.machine.Apply(now, command)
	}
	return results
}

// begin starts an epoch. Nothing else may be using s.
func (s *state[R]) begin(identity Identity) {
	s.header.identity, s.header.began = identity, s.header.now
	s.machine.Begin(s.header.now, identity)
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
