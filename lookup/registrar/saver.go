package registrar

import (
	"fmt"
	"iter"
	"path/filepath"
	"strings"
	"sync"
	"time"
	"unique"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/lease"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/reading"
	"github.com/djinn/djinn/internal/lookup/statedir"
	"github.com/djinn/djinn/leasing"
)

const (
	journalName = "registrar.journal"
	// saveDelay gathers changes into one write.
	saveDelay = 500 * time.Millisecond
	// checkpointInterval bounds how much of a long lease a crash gives back.
	checkpointInterval = time.Minute
	// journalSlack is how far a journal may outgrow twice what it needs.
	journalSlack = 1 << 20
	// savedOverhead is about what a saved item takes beside its record.
	savedOverhead = 160
	// blockBytes keeps saving from needing much memory, or the registrar's lock for long.
	blockBytes = 1 << 20
)

// A savedItem is one element of a journal block. With no Record it is a removal.
type savedItem struct {
	ID     uuid.UUID
	Record codec.Raw     `djinn:"record,omitempty"`
	Lease  leasing.ID    `djinn:"lease,omitempty"`
	State  leasing.State `djinn:"state,omitempty"`
	Owner  catalog.Token `djinn:"owner,omitempty"`
	Holder holder        `djinn:"holder,omitempty"`
}

// A saver writes changed items behind the replies. A nil saver saves nothing.
type saver struct {
	registrar *Registrar
	wake      wake.Signal

	writing sync.Mutex // taken before the registrar's
	journal journal

	mu sync.Mutex
	// dirty has the registrations whose items are to be saved, each once. If overflowed, it lacks some.
	dirty      []*registration
	overflowed bool
}

// load restores the saved items, and starts saving.
func (r *Registrar) load() error {
	if err := statedir.MkdirAll(r.config.Dir); err != nil {
		return err
	}
	s := &saver{
		registrar: r, wake: wake.NewSignal(),
		journal: journal{
			path: filepath.Join(r.config.Dir, journalName), magic: journalMagic,
			remedy: ": restore it, or move it away to start without its detached items",
		},
	}
	blocks, err := s.journal.read()
	if err != nil {
		return err
	}
	latest := map[uuid.UUID]savedItem{}
	for _, block := range blocks {
		items, err := codec.Decode[[]savedItem](codec.Raw(block))
		if err != nil {
			return s.journal.damaged(err.Error())
		}
		for _, item := range items {
			if latest[item.ID] = item; item.Record == "" {
				delete(latest, item.ID)
			}
		}
	}
	r.mu.Lock()
	for _, item := range latest {
		if err = r.restore(item); err != nil {
			break
		}
	}
	if err == nil {
		r.saver = s
		r.startRecording() // before a restored lease can end
	}
	r.mu.Unlock()
	if err != nil {
		return s.journal.damaged(err.Error())
	}
	// Saving at once records that the leases have had their grace.
	s.flushAndLog()
	r.running.Go(s.run)
	return nil
}

func (r *Registrar) restore(item savedItem) error {
	rev, err := reading.Decode[*registration](item.Record)
	if err != nil {
		return err
	}
	from := holder{Host: strings.Clone(item.Holder.Host), Origin: strings.Clone(item.Holder.Origin)}
	rev.Registration = &registration{id: rev.Head().ID, lease: item.Lease, owner: item.Owner, holder: unique.Make(from)}
	rev.Registration.restored.Store(true)
	rev.Registration.unheard.Store(true)
	rev.Registration.noteTerm(item.State.Term, r.now())
	r.items.Put(rev)
	r.bytes += len(rev.Encoded)
	r.grantor.Restore(item.Lease, rev.Registration, item.State)
	return nil
}

// leaseRenewed saves the renewals that the grace after a restart would not make up for.
func (r *Registrar) leaseRenewed(reg *registration, term time.Duration) {
	reg.noteTerm(term, r.now())
	if reg.unheard.Load() {
		reg.unheard.Store(false)
	}
	if reg.restored.Load() && reg.restored.Swap(false) || term > lease.MaxGrace {
		r.saver.markDirty(reg)
	}
}

// markDirty makes the next flush save reg's item. It sets reg.dirty last, since others take that for the same promise.
func (s *saver) markDirty(reg *registration) {
	if s == nil || reg.dirty.Load() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.dirty) == 0 {
		s.wake.Notify()
	}
	switch {
	case reg.dirty.Load():
	case len(s.dirty) < s.registrar.config.MaxItems:
		s.dirty = append(s.dirty, reg)
		reg.dirty.Store(true)
	default:
		s.overflowed = true
	}
}

func (s *saver) run() {
	checkpoints := time.Tick(checkpointInterval)
	ctx := s.registrar.ctx
	for {
		select {
		case <-s.wake:
		case <-checkpoints:
			s.markLongLeases()
		case <-ctx.Done():
			return
		}
		if wake.After(ctx, saveDelay) != nil {
			return
		}
		s.flushAndLog()
	}
}

func (s *saver) markLongLeases() {
	r := s.registrar
	revisions, _ := r.reader.Snapshot(reading.Viewer{}, &catalog.Query{})
	for _, rev := range revisions {
		if _, state, err := r.grantor.Get(rev.Registration.lease); err == nil && state.Term > lease.MaxGrace && state.Term != leasing.Forever {
			s.markDirty(rev.Registration)
		}
	}
}

func (s *saver) flushAndLog() {
	if err := s.flush(); err != nil {
		s.registrar.config.Logger.Error("the registrar goes on from memory", "err", err)
	}
}

// flush returns once every change made before it is on disk.
func (s *saver) flush() error {
	if s == nil {
		return nil
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mu.Lock()
	dirty, overflowed := s.dirty, s.overflowed
	s.dirty, s.overflowed = nil, false
	s.mu.Unlock()
	for _, reg := range dirty {
		reg.dirty.Store(false)
	}

	var err error
	stats := s.registrar.Stats()
	if needed := stats.Bytes + stats.Items*savedOverhead; s.journal.file == nil || overflowed || s.journal.size > 2*needed+journalSlack {
		err = s.rewrite()
	} else if len(dirty) > 0 {
		err = s.append(dirty)
	}
	if err != nil {
		return fmt.Errorf("saving items: %w", err)
	}
	return nil
}

func (s *saver) rewrite() error {
	revisions, _ := s.registrar.reader.Snapshot(reading.Viewer{}, &catalog.Query{})
	all := collect.Map(revisions, func(rev *revision) *registration { return rev.Registration })
	return s.journal.rewrite(payloadsOf(s.parts(all)))
}

func (s *saver) append(dirty []*registration) error {
	for payload := range payloadsOf(s.parts(dirty)) {
		if err := s.journal.append(payload); err != nil {
			return err
		}
		if err := s.journal.sync(); err != nil {
			return err
		}
	}
	return nil
}

// parts yields the present state of the registrations' items in one or more parts, which share their memory.
func (s *saver) parts(regs []*registration) iter.Seq[[]savedItem] {
	return func(yield func([]savedItem) bool) {
		items := make([]savedItem, 0, min(len(regs), blockBytes/(2*savedOverhead)))
		for more := true; more; items, more = items[:0], len(regs) > 0 {
			s.registrar.mu.RLock()
			for size := 0; size < blockBytes && len(regs) > 0; regs = regs[1:] {
				item := s.saved(regs[0].id)
				items, size = append(items, item), size+len(item.Record)+savedOverhead
			}
			s.registrar.mu.RUnlock()
			if !yield(items) {
				return
			}
		}
	}
}

func (s *saver) saved(id uuid.UUID) savedItem {
	rev, ok := s.registrar.items.Get(id)
	if !ok {
		return savedItem{ID: id}
	}
	reg := rev.Registration
	item := savedItem{ID: id, Record: rev.Encoded, Lease: reg.lease, Owner: reg.owner, Holder: reg.holder.Value()}
	var err error
	if _, item.State, err = s.registrar.grantor.Get(reg.lease); err != nil {
		return savedItem{ID: id}
	}
	return item
}

func (s *saver) close() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	defer s.journal.close()
	return s.rewrite()
}
