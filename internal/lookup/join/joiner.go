// Package join keeps items registered at every registrar in reach, through
// outages and restarts of either side.
package join

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/remote"
)

// A Joiner holds registrations at the registrars that a Finder finds. It is safe for concurrent use.
type Joiner struct {
	finder  *discovery.Finder
	options Options
	host    string
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	// mu also guards every Registration and session.
	mu            sync.Mutex
	registrations []*Registration // in no order
	sessions      []*session
	stale         <-chan struct{} // closed once sessions may differ from the Finder's registrars
	mirror        Mirror          // nil unless the node answers as a peer
	holding       wake.Broadcast  // when the first registration comes or the last goes
}

// Options sets up a Joiner.
type Options struct {
	// Skip is a registrar to leave out.
	Skip uuid.UUID
	// OnConnect, if set, runs before anything is sent on a new connection.
	OnConnect func()
	Logger    *slog.Logger
}

// New returns a Joiner with no registrations. It takes only values from ctx.
func New(ctx context.Context, finder *discovery.Finder, options Options) *Joiner {
	j := &Joiner{finder: finder, options: options, host: network.From(ctx).Hostname()}
	j.ctx, j.cancel = context.WithCancel(context.WithoutCancel(ctx))
	j.running.Go(func() {
		for j.ctx.Err() == nil {
			j.mu.Lock()
			j.followFinder()
			stale := j.stale
			j.mu.Unlock()
			_ = wake.On(j.ctx, stale) // the loop checks
		}
	})
	return j
}

// followFinder starts a session for each new connection. Sessions end by themselves.
func (j *Joiner) followFinder() {
	registrars, stale := j.finder.Current()
	if stale == j.stale || j.ctx.Err() != nil {
		return
	}
	j.stale = stale
	for _, registrar := range registrars {
		known := slices.ContainsFunc(j.sessions, func(s *session) bool { return s.registrar.Conn == registrar.Conn })
		if known || registrar.ID == j.options.Skip || registrar.Conn.Err() != nil {
			continue
		}
		s := newSession(j, registrar)
		j.sessions = append(j.sessions, s)
		for _, r := range j.registrations {
			s.enqueue(r)
		}
		j.running.Go(s.run)
	}
}

func (j *Joiner) list(r *Registration) {
	r.place = len(j.registrations)
	if j.registrations = append(j.registrations, r); r.place == 0 {
		j.holding.Notify()
	}
}

// unlist moves the last registration to r's place.
func (j *Joiner) unlist(r *Registration) {
	last := len(j.registrations) - 1
	j.registrations[last].place, j.registrations[r.place] = r.place, j.registrations[last]
	if j.registrations = slices.Delete(j.registrations, last, last+1); last == 0 {
		j.holding.Notify()
	}
}

func (j *Joiner) sessionEnded(ended *session) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.sessions = slices.DeleteFunc(j.sessions, func(s *session) bool { return s == ended })
	for _, r := range j.registrations {
		r.forgetAt(ended)
	}
	for _, leaving := range ended.leaving {
		for _, status := range leaving {
			status.registration.forgetAt(ended)
		}
	}
}

// Withdraw ends every registration, and waits a short while for registrars to confirm.
func (j *Joiner) Withdraw() {
	j.mu.Lock()
	registrations := slices.Clone(j.registrations)
	for _, r := range registrations {
		r.end(remote.ErrClosed)
	}
	j.mu.Unlock()
	ctx, cancel := context.WithTimeout(j.ctx, withdrawWait)
	defer cancel()
	for _, r := range registrations {
		r.awaitWithdrawn(ctx)
	}
}

// Close stops renewing. Registrations that were not withdrawn are left to expire.
func (j *Joiner) Close() {
	j.mu.Lock()
	j.cancel()
	for _, r := range slices.Clone(j.registrations) {
		r.end(remote.ErrClosed)
	}
	j.mu.Unlock()
	j.running.Wait()
}
