package registrar

import (
	"math"
	"slices"
	"time"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/discovery/wire"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/leasing"
)

const (
	// The callers are surveyed every surveyInterval, and before a lease ends unless
	// the last survey is fresher than surveyFreshness.
	surveyInterval  = time.Second
	surveyFreshness = 100 * time.Millisecond
)

func (r *Registrar) now() time.Duration { return time.Since(r.start) }

// followCallers notices outages, and ends each warm-up.
func (r *Registrar) followCallers() {
	wake.Every(r.ctx, surveyInterval, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.survey(false)
		if r.reader.WarmAt.Load() == math.MaxUint64 && r.now() >= r.coldSince+catalog.WarmUp {
			r.reader.WarmAt.Store(r.changes.Last() + 1)
			r.reader.Append(change{}, 0) // wakes the watchers
		}
		r.takeCensus()
	})
}

// takeCensus runs under the mutex.
func (r *Registrar) takeCensus() {
	var inReach []discovery.Registrar
	if r.finder != nil && !r.outage.ongoing && r.reader.WarmAt.Load() != math.MaxUint64 {
		inReach, _ = r.finder.Current()
	}
	wire.CensusFrom(r.ctx).Store(int32(len(inReach)))
}

// survey looks at the callers, under the mutex. It lists the interfaces only if
// told to be thorough, or if there are signs of trouble.
func (r *Registrar) survey(thorough bool) {
	var callers []network.Caller
	for _, server := range r.servers {
		callers = append(callers, server.Callers()...)
	}
	var ifaces []network.Interface
	heard := slices.ContainsFunc(callers, func(c network.Caller) bool { return c.Silence < suspectSilence })
	if len(callers) > 0 && (thorough || !heard || r.outage.ongoing) {
		ifaces, _ = network.From(r.ctx).Interfaces() // without them, silence alone decides
	}
	if r.outage.observe(callers, ifaces, r.now()) {
		r.startCold()
	}
}

// startCold starts a warm-up. Watchers that come back from before it get a snapshot,
// and keep what that lacks until holders have had time to come back too.
func (r *Registrar) startCold() {
	r.coldSince, r.resumableFrom = r.now(), r.changes.Last()
	r.reader.WarmAt.Store(math.MaxUint64)
	r.takeCensus()
}

// resumeFrom returns where a watcher that asks for cursor starts. Its call may be what ends an outage.
func (r *Registrar) resumeFrom(cursor catalog.Cursor) catalog.Cursor {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.outage.ongoing {
		r.survey(false)
	}
	if cursor.Seq < r.resumableFrom {
		return catalog.Cursor{}
	}
	return cursor
}

// reprieve extends a lease that has just run out, under the mutex, if an outage
// kept its holder from renewing.
func (r *Registrar) reprieve(rev *revision) bool {
	reg, now := rev.Registration, r.now()
	if reg.Origin() == "" || rev.Head().Home == r.config.ID {
		return false
	}
	if now >= r.nextThorough {
		r.nextThorough = now + surveyFreshness
		r.survey(true)
	}
	renewed, term := time.Duration(reg.renewedAt.Load()), time.Duration(reg.term.Load())
	longer := r.outage.excuse(renewed, renewed+term, now)
	if longer <= 0 {
		r.outage.costly = r.outage.costly || r.outage.ongoing
		return false
	}
	reg.restored.Store(true)
	r.grantor.Restore(reg.lease, reg, leasing.State{Term: term, Remaining: longer, Graced: true})
	return true
}

func (reg *registration) noteTerm(term, now time.Duration) {
	if reg.term.Load() != int64(term) { // It seldom changes, and a load costs far less.
		reg.term.Store(int64(term))
	}
	reg.renewedAt.Store(int64(now))
}
