package replica

import (
	"sync"
	"time"
)

// A header is the replicated state that the machine does not keep.
type header struct {
	identity Identity
	now      time.Duration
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
	if e.begin != nil {
		s.header.identity = *e.begin
		s.machine.Begin(now, *e.begin)
	}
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
