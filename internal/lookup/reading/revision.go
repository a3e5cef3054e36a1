// Package reading is the read side of the lookup protocol: it answers lookups and
// watches from a table of items and its history. Registrars and peers both use it.
package reading

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/remote"
)

// A Registration is what the owner of a table keeps beside each item.
type Registration interface {
	// Origin is the IP address that the item came from, or "" for this machine.
	Origin() string
	// WatcherTerm is the lease that watchers time for themselves, or zero if they are told of its end.
	WatcherTerm() time.Duration
}

// A Revision is one state of an item. It never changes once it is in a table.
type Revision[R Registration] struct {
	catalog.Packed
	// forOthers lacks the loopback endpoints, and is empty if there are none.
	forOthers    codec.Raw
	Registration R
}

// Decode checks an encoded record, and gives it memory of its own.
func Decode[R Registration](encoded codec.Raw) (*Revision[R], error) {
	room := catalog.BorrowRoom()
	defer room.Release()
	packed, record, err := catalog.Pack(encoded, room)
	if err != nil {
		return nil, err
	}
	if err := record.Validate(); err != nil {
		return nil, err
	}
	if record.HasRepeats() {
		return RevisionOf[R](*record)
	}
	rev := &Revision[R]{Packed: packed}
	if slices.ContainsFunc(record.Endpoints, catalog.Endpoint.IsLoopback) {
		stripped := record.WithoutLoopback()
		rev.forOthers, err = stripped.Encode()
	}
	return rev, err
}

// RevisionOf is Decode for a record that has yet to be encoded.
func RevisionOf[R Registration](record catalog.Record) (*Revision[R], error) {
	encoded, err := record.Encode()
	if err != nil {
		return nil, err
	}
	return Decode[R](encoded)
}

// A Viewer is who asks. The zero Viewer is this process.
type Viewer struct {
	origin string
	caller *secure.Caller
}

// ViewerOf returns the caller of the method that was given ctx.
func ViewerOf(ctx context.Context) Viewer { return Viewer{OriginOf(ctx), secure.CallerFrom(ctx)} }

// OriginOf returns the caller's IP address, or "" for this machine.
func OriginOf(ctx context.Context) string {
	peer := remote.PeerFrom(ctx)
	if peer == nil || peer.Local {
		return ""
	}
	if addr, ok := peer.Addr.(*net.TCPAddr); ok {
		return addr.IP.String()
	}
	return peer.Addr.String()
}

// VisibleTo reports whether the ACL, if there is one, lets v see the item.
func (rev *Revision[R]) VisibleTo(v Viewer) bool {
	return !v.caller.Limited() || rev.Satisfies(v.Sees)
}

// Sees reports whether the ACL, if there is one, lets v see it.
func (v Viewer) Sees(it *catalog.Item) bool {
	return !v.caller.Limited() || slices.ContainsFunc(it.Types, func(name string) bool {
		return name == catalog.RegistrarType || v.caller.May(secure.Lookup, name)
	})
}

// Selected reports whether v finds the item with q. A nil revision is never found.
func (rev *Revision[R]) Selected(q *catalog.Query, v Viewer) bool {
	return rev != nil && rev.Matches(q) && rev.VisibleTo(v)
}

// EncodingFor shows loopback endpoints only to the machine that registered them.
func (rev *Revision[R]) EncodingFor(v Viewer) codec.Raw {
	if rev.forOthers != "" && rev.Registration.Origin() != v.origin {
		return rev.forOthers
	}
	return rev.Encoded
}

// A Change replaces one revision with another. Either may be nil.
type Change[R Registration] struct {
	Before, After *Revision[R]
	Reason        catalog.Reason
	Detail        string
}

// ID returns that of the item that changed.
func (c Change[R]) ID() uuid.UUID {
	if c.After != nil {
		return c.After.Head().ID
	}
	return c.Before.Head().ID
}
