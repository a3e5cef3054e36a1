package registrar

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unique"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/join"
	"github.com/djinn/djinn/internal/lookup/reading"
	"github.com/djinn/djinn/internal/lookup/statedir"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

const (
	maxHostSize = 255
	// evictionMemory is how long past its term a deregistered holder is still refused.
	evictionMemory = 30 * time.Second
)

// hosted selects the attribute of a server's own services.
var hosted = tuple.Like(lookup.HostedBy{})

func (r *Registrar) register(ctx context.Context, requests []catalog.Registration) ([]catalog.Grant, error) {
	if len(requests) > catalog.MaxBatch {
		return nil, fault.Limit("registrations per call", len(requests), catalog.MaxBatch)
	}
	origin := reading.OriginOf(ctx)
	grants := make([]catalog.Grant, len(requests))
	for i, request := range requests {
		request.Term = min(request.Term, catalog.MaxHeldTerm)
		var err error
		if _, grants[i], err = r.accept(ctx, request, origin, false); err != nil {
			counter := grants[i].Counter
			grants[i] = catalog.Refusal(err)
			grants[i].Counter = counter
		}
	}
	return grants, nil
}

// accept carries out one registration, and returns the revision that is held.
func (r *Registrar) accept(ctx context.Context, request catalog.Registration, origin string, detached bool) (*revision, catalog.Grant, error) {
	var grant catalog.Grant
	rev, err := reading.Decode[*registration](request.Record)
	if err != nil {
		return nil, grant, err
	}
	sent := rev.Head()
	if err := r.permit(ctx, rev, sent, detached); err != nil {
		return nil, grant, err
	}
	head := sent
	if head.ID == uuid.Nil {
		head.ID = mintID(request.Owner, head.Stamp.Nonce)
		grant.ID = head.ID
	}
	if detached {
		head.Home, head.Stamp.Counter = r.config.ID, 0
	}
	from := holder{Host: printable(request.Host), Origin: origin}

	r.mu.Lock()
	defer r.mu.Unlock()
	old, _ := r.items.Get(head.ID)
	if head.Stamp.Counter == 0 {
		head.Stamp = r.nextStamp(old, rev, head)
	}
	if err := r.mayReplace(old, head, request.Owner, from); err != nil {
		if old != nil {
			grant.Counter = old.Head().Stamp.Counter
		}
		return nil, grant, err
	}
	if head != sent {
		record := rev.Record()
		record.ID, record.Stamp, record.Home = head.ID, head.Stamp, head.Home
		if rev, err = reading.RevisionOf[*registration](record); err != nil {
			return nil, grant, err
		}
	}
	if rev, grant.Lease, err = r.hold(old, rev, head, request, from); err == nil {
		r.registrations.Add(1)
	}
	return rev, grant, err
}

func (r *Registrar) permit(ctx context.Context, rev *revision, head catalog.Head, detached bool) error {
	switch {
	case head.Stamp.Counter > math.MaxInt64 || head.Stamp.Version > math.MaxInt64:
		return fault.Invalidf("an item's counter and version must fit 63 bits")
	case head.Home == r.config.ID && !detached:
		return fault.Invalidf("an item cannot be held at its own home; detach it")
	case !secure.CallerFrom(ctx).Limited():
		return nil
	}
	for _, name := range rev.Record().Types {
		if err := secure.Allow(ctx, secure.Register, name); err != nil {
			return err
		}
	}
	return nil
}

// mintID gives a repeated request the same ID.
func mintID(owner catalog.Token, nonce uint64) uuid.UUID {
	sum := sha256.Sum256(binary.BigEndian.AppendUint64(owner[:], nonce))
	return statedir.AsUUID([16]byte(sum[:]))
}

func printable(host string) string {
	host = host[:min(len(host), maxHostSize)]
	if !strings.ContainsFunc(host, func(r rune) bool { return r < ' ' || r > '~' }) {
		return host
	}
	quoted := strconv.Quote(host)
	return quoted[1 : len(quoted)-1]
}

// nextStamp stamps a record whose sender left that to the registrar. A repeat,
// or a renewal of a detached item, keeps the stamp that it had.
func (r *Registrar) nextStamp(old, rev *revision, head catalog.Head) catalog.Stamp {
	stamp := catalog.Stamp{Counter: join.NewStamp(r.ctx).Counter, Nonce: head.Stamp.Nonce}
	if old == nil {
		return stamp
	}
	before, item := old.Record(), rev.Record().Item
	item.ID = head.ID
	if before.Stamp.Nonce == stamp.Nonce || head.Home == r.config.ID && before.Home == head.Home && before.Equal(&item) {
		return before.Stamp
	}
	stamp.Counter = max(stamp.Counter, before.Stamp.Counter+1)
	return stamp
}

func (r *Registrar) mayReplace(old *revision, head catalog.Head, owner catalog.Token, from holder) error {
	if stamp, _, ok := r.evicted.Get(head.ID, r.now()); ok && stamp.SameIncarnation(head.Stamp) {
		return fault.Errorf(fault.ErrDenied, "%w", catalog.ErrDeregistered)
	}
	switch {
	case head.ID == r.config.ID && !sameToken(owner, r.own.Owner(r.config.ID, head.ID)):
		return fault.Errorf(fault.ErrDenied, "denied: %s is the registrar's own ID", head.ID)
	case old == nil:
		return nil
	case !sameToken(owner, old.Registration.owner):
		return fault.Errorf(fault.ErrDenied, "denied: item %s belongs to someone else, on %v", head.ID, old.Registration.holder.Value())
	case !head.Stamp.SameIncarnation(old.Head().Stamp) && head.Stamp.Compare(old.Head().Stamp) < 0:
		return fault.Errorf(catalog.ErrSuperseded, "item %s on %v is superseded by a newer holder on %v; if both should run, "+
			"give each its own name or state directory", head.ID, from, old.Registration.holder.Value())
	}
	return nil
}

func sameToken(a, b catalog.Token) bool { return subtle.ConstantTimeCompare(a[:], b[:]) == 1 }

// hold puts rev in place of old. Within one incarnation the lease carries on.
func (r *Registrar) hold(old, rev *revision, head catalog.Head, request catalog.Registration, from holder) (*revision, leasing.Lease, error) {
	if err := r.checkRoom(old, rev); err != nil {
		return nil, leasing.Lease{}, err
	}
	if old != nil && old.Head().Stamp.SameIncarnation(head.Stamp) && old.Registration.holder.Value() == from {
		if term, err := r.grantor.Renew(old.Registration.lease, request.Term); err == nil {
			granted := leasing.Lease{ID: old.Registration.lease, Term: term}
			if head.Stamp.Version <= old.Head().Stamp.Version {
				return old, granted, nil
			}
			rev.Registration = old.Registration
			r.commit(change{Before: old, After: rev})
			return rev, granted, nil
		}
	}
	rev.Registration = &registration{id: head.ID, owner: request.Owner, holder: unique.Make(from)}
	granted, err := r.grantor.Grant(rev.Registration, request.Term)
	if err != nil {
		return nil, granted, err
	}
	rev.Registration.lease = granted.ID
	rev.Registration.noteTerm(granted.Term, r.now())
	r.commit(change{Before: old, After: rev})
	return rev, granted, nil
}

func (r *Registrar) checkRoom(old, rev *revision) error {
	items, growth := r.items.Len()+1, len(rev.Encoded)
	if old != nil {
		items, growth = 0, growth-len(old.Encoded)
	}
	if items > r.config.MaxItems {
		return fault.Limit("items", items, r.config.MaxItems)
	}
	if growth > 0 && r.bytes+growth > r.config.MaxBytes {
		return fault.Limit("item bytes", r.bytes+growth, r.config.MaxBytes)
	}
	return nil
}

func (r *Registrar) edit(_ context.Context, request catalog.EditRequest) (none struct{}, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	reg, _, err := r.grantor.Get(request.Lease)
	if err != nil {
		return none, err
	}
	old, _ := r.items.Get(reg.id)
	record := old.Record()
	if record.Attributes, err = request.Edit.Apply(record.Attributes); err != nil || old.Satisfies(record.Equal) {
		return none, err
	}
	record.Stamp.Version++
	rev, err := reading.RevisionOf[*registration](record)
	if err == nil {
		err = r.checkRoom(old, rev)
	}
	if err != nil {
		return none, err
	}
	rev.Registration = reg
	r.commit(change{Before: old, After: rev})
	return none, nil
}

func (r *Registrar) deregister(ctx context.Context, request catalog.Deregistration) (none struct{}, err error) {
	admin := sameToken(request.Admin, r.own.Admin(r.config.ID))
	if saved, err := statedir.Read(r.config.State); err == nil {
		admin = admin || sameToken(request.Admin, saved.Admin(r.config.ID))
	}
	err = r.evict(reading.ViewerOf(ctx), request, admin, deregisteredBy(ctx, request.By))
	if err != nil && !errors.Is(err, catalog.ErrNoMatch) {
		return none, err
	}
	// An item that is not here may just have gone, on news of this deregistration from another registrar.
	unsaved := r.saver.flush()
	return none, cmp.Or(err, unsaved)
}

func isPartOfServer(rev *revision) bool {
	record := rev.Record()
	return record.Home == uuid.Nil && strings.HasPrefix(record.Types[0], "djinn.") && slices.ContainsFunc(record.Attributes, hosted.Matches)
}

func (r *Registrar) evict(v reading.Viewer, request catalog.Deregistration, admin bool, detail string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	rev, ok := r.items.Get(request.ID)
	owns := ok && sameToken(request.Owner, rev.Registration.owner)
	switch {
	case !ok || !owns && !rev.VisibleTo(v):
		return fault.Errorf(catalog.ErrNoMatch, "no item has the ID %s", request.ID)
	case isPartOfServer(rev):
		return fault.Errorf(fault.ErrDenied, "denied: %s is part of a server; stop that instead", request.ID)
	case !owns && !admin:
		return fault.Errorf(fault.ErrDenied, "denied: item %s belongs to someone else, on %v; use their state directory or the server's",
			request.ID, rev.Registration.holder.Value())
	}
	now := r.now()
	for range r.evicted.Expire(now) { // Expire drops what it yields
	}
	head := rev.Head()
	if _, state, err := r.grantor.Get(rev.Registration.lease); err == nil && head.Home != r.config.ID && r.evicted.Len() < r.config.MaxItems {
		r.evicted.Grant(head.ID, head.Stamp, state.Term+evictionMemory, now)
		notice := catalog.Eviction{ID: head.ID, Stamp: head.Stamp, Detail: detail}
		r.evictions.Append(eviction{notice, rev.Registration.Origin(), strings.Clone(head.Type)}, len(detail))
	}
	r.commit(change{Before: rev, Reason: catalog.Cancelled, Detail: detail})
	return nil
}
