// Package host runs a store inside a server. It decides whether the server
// creates a store, joins one or stands by as a spare, keeps the member's item
// in lookup, and answers the methods of package admin.
package host

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/handover"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/internal/store/raftlog"
	"github.com/djinn/djinn/internal/store/service"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

const (
	// reviewEvery is how often the host looks around although lookup is quiet.
	reviewEvery = time.Second
	// reviewWhileJoining takes its place until the member has a vote.
	reviewWhileJoining = 50 * time.Millisecond
	// callTimeout bounds a call to another server, which may be waiting out its probe.
	callTimeout = 2 * time.Second
)

// Config is what a [Host] needs of its server.
type Config struct {
	// Name is the store's. If empty it is that of the store in Dir, or else the default.
	Name string
	// Join has the server join the store of that name or ID, and never create one.
	Join bool
	// Dir is the store's data directory. If empty the store is kept in memory.
	Dir string
	// ServerID names the server's own items.
	ServerID uuid.UUID
	// Place tells this server from others on its host. A store in memory derives
	// its ID from it, so that clients know the store again after a restart.
	Place string
	Store service.Config

	Client *lookup.Client
	Remote *remote.Server
	// Offer serves methods under an item's ID, and registers the item.
	Offer  func(context.Context, lookup.Item, ...remote.Methods) (*lookup.Registration, error)
	Logger *slog.Logger
}

const maxNameSize = 63

func notInName(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.", r)
}

// Check reports a name or a combination that cannot work.
func Check(name string, join, memory bool) error {
	switch {
	case join && memory:
		return fault.Invalidf("a server that keeps nothing on disk cannot join a store: it would forget its votes")
	case len(name) > maxNameSize || strings.ContainsFunc(name, notInName):
		return fault.Invalidf("store name %q must be at most %d bytes of letters, digits, _ - and .", name, maxNameSize)
	case !join && uuid.Validate(name) == nil:
		return fault.Invalidf("a server's store needs a name, and %s is an ID", name)
	}
	return nil
}

// A Host keeps at most one member of one store.
type Host struct {
	config    Config
	hostname  string
	firstName string
	stores    *lookup.Cache
	retirees  *lookup.Cache
	book      *addressBook
	disk      diskProbe
	review    wake.Signal                 // has the host look around at once
	current   atomic.Pointer[localMember] // nil on a spare
	tasks     chan func(context.Context)

	stop    context.CancelFunc
	stopped <-chan struct{}
	running sync.WaitGroup
	close   func() error

	// The rest belongs to the goroutine that runs.
	name string
	// lastStore is the ID of the last established store of that name to be seen.
	lastStore uuid.UUID
	// started is when the server began to listen for other stores.
	started time.Time
	spare   *lookup.Registration
	// retired holds what this server has retired, by directory.
	retired map[string]*retiree
	// stalled says why the member on disk could not start, at stalledAt.
	stalled   error
	stalledAt time.Time
	// straggler is a leader of an earlier epoch, and when it was first seen.
	straggler struct {
		id    uuid.UUID
		since time.Time
	}
	// joining is the name or ID of the store that is to be joined, if any.
	joining string
	// neverCreate says that an established store was met, so none is ever created.
	neverCreate bool
	// logged holds the last text that was logged on each topic.
	logged map[string]string
}

// Start opens the store in config.Dir, or else creates a provisional one or
// starts to look for the one to join. On a full disk it does so once there is room. The context does not bound the Host's life.
func Start(ctx context.Context, config Config) (*Host, error) {
	if err := Check(config.Name, config.Join, config.Dir == ""); err != nil {
		return nil, err
	}
	stores, err := config.Client.NewCache(lookup.Type(memberitem.Type))
	if err != nil {
		return nil, err
	}
	retirees, err := config.Client.NewCache(lookup.Type(memberitem.RetiredType))
	if err != nil {
		return nil, errors.Join(err, stores.Close())
	}
	ctx, stop := context.WithCancel(config.Client.Context(context.WithoutCancel(ctx)))
	h := &Host{
		config: config, hostname: network.From(ctx).Hostname(), stores: stores, book: newAddressBook(config.Dir),
		tasks: make(chan func(context.Context)), stop: stop, stopped: ctx.Done(),
		name: cmp.Or(config.Name, memberitem.DefaultName), logged: map[string]string{},
		retirees: retirees, retired: map[string]*retiree{}, review: wake.NewSignal(), started: time.Now(),
		disk: diskProbe{path: config.Dir + probeSuffix},
	}
	h.close = sync.OnceValue(h.shutDown)
	config.Remote.HandleProtocol(handover.Raft, h.serveRaft)
	if err := h.begin(ctx); err != nil && h.lacksRoom(err) {
		h.stall(ctx, err)
	} else if err != nil {
		return nil, errors.Join(err, h.Close())
	}
	h.firstName = h.name
	h.running.Go(func() { h.run(ctx) })
	return h, nil
}

// Name is that of the store which the host started with, or the ID of the one that it is to join.
func (h *Host) Name() string { return h.firstName }

// begin takes up what is on disk, unless it was never used and is not what was asked for.
func (h *Host) begin(ctx context.Context) error {
	if err := cmp.Or(h.finishReplacement(), h.finishRetirement()); err != nil {
		return err
	}
	h.findRetired()
	if h.config.Dir != "" && raftlog.Exists(h.config.Dir) {
		m, err := h.openOnDisk(ctx)
		if err != nil {
			return err
		}
		identity := m.log.Identity()
		wanted := h.config.Name == "" || m.describe().Is(h.config.Name)
		switch {
		case m.provisional() && (h.config.Join || !wanted):
			if err := errors.Join(m.close(), h.discard()); err != nil {
				return err
			}
		case !wanted:
			return errors.Join(m.close(), fault.Invalidf("%s holds the store %q, not %q; give each store its own --state",
				h.config.Dir, identity.Name, h.config.Name))
		default:
			m.listened = make(chan struct{})
			return h.startMember(ctx, m)
		}
	}
	if h.config.Join {
		h.joining = h.name
		return nil
	}
	if h.hasRetired() {
		h.neverCreate = true
		return nil
	}
	return h.create(ctx)
}

func (h *Host) run(ctx context.Context) {
	for ctx.Err() == nil {
		changed, retired := h.stores.Changed(), h.retirees.Changed()
		wait := reviewEvery
		h.dropLeftOvers(ctx)
		if m := h.current.Load(); m != nil && m.retirement.Load() != nil {
			h.warn(ctx, "retiring", h.retire(ctx, m, *m.retirement.Load()))
		}
		if h.stalled != nil {
			h.reopen(ctx)
		}
		h.reviewRetired(ctx)
		if m := h.current.Load(); m == nil {
			h.reviewSpare(ctx)
		} else {
			h.reviewMember(ctx, m)
		}
		if m := h.current.Load(); m != nil && !m.votes() {
			wait = reviewWhileJoining
		}
		select {
		case <-changed:
		case <-retired:
		case <-h.review:
		case <-time.After(wait):
		case task := <-h.tasks:
			task(ctx)
		case <-ctx.Done():
		}
	}
}

// do runs work on the goroutine that may start and stop the member, and waits for it.
func (h *Host) do(ctx context.Context, work func(context.Context) error) error {
	done := make(chan error, 1)
	select {
	case h.tasks <- func(ctx context.Context) { done <- work(ctx) }:
		return <-done
	case <-h.stopped:
		return remote.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// listings returns every member of every store, as lookup last showed them.
func (h *Host) listings() []memberitem.Listing {
	return slices.DeleteFunc(memberitem.Listings(h.stores.Lookup(lookup.Template{})), h.isLeftOver)
}

// isLeftOver reports whether l is a member that this server had before it was killed.
func (h *Host) isLeftOver(l memberitem.Listing) bool {
	hosted, _ := lookup.Attribute[lookup.HostedBy](l.Item)
	m := h.current.Load()
	return hosted.Registrar == h.config.ServerID.String() && (m == nil || m.id != l.ID)
}

// dropLeftOvers spares clients the wait for such an item's lease to end.
func (h *Host) dropLeftOvers(ctx context.Context) {
	for _, l := range memberitem.Listings(h.stores.Lookup(lookup.Template{})) {
		if h.isLeftOver(l) {
			ctx, cancel := context.WithTimeout(ctx, publishTimeout)
			// Part of a server cannot be deregistered, but its owner can take it over and let it go.
			if held, err := h.config.Client.Register(ctx, lookup.Item{ID: l.ID, Types: l.Item.Types, Name: l.Item.Name}); err == nil {
				held.Close()
			}
			cancel()
		}
	}
}

// logOnce logs text, unless it was the last thing said on that topic. Empty text only forgets.
func (h *Host) logOnce(ctx context.Context, level slog.Level, topic, text string) {
	if text != "" && text != h.logged[topic] && ctx.Err() == nil {
		h.config.Logger.Log(ctx, level, text)
	}
	h.logged[topic] = text
}

func (h *Host) serveRaft(ctx context.Context, conn net.Conn) {
	if m := h.current.Load(); m != nil && m.raft != nil && secure.Allow(ctx, secure.Admin, "raft") == nil {
		m.raft.Serve(ctx, conn)
	}
}

// Close hands over the lead, withdraws from lookup and stops.
func (h *Host) Close() error { return h.close() }

func (h *Host) shutDown() error {
	h.stop()
	h.running.Wait()
	var err error
	if m := h.current.Load(); m != nil && m.retirement.Load() != nil {
		over, cancel := context.WithCancel(context.Background())
		cancel() // so that nothing more is listed
		err = h.retire(over, m, *m.retirement.Load())
	}
	err = errors.Join(err, h.stopMember())
	h.withdraw(&h.spare)
	for _, r := range h.retired {
		h.withdraw(&r.registration)
	}
	h.config.Remote.HandleProtocol(handover.Raft, nil)
	h.stores.Close()
	h.retirees.Close()
	return err
}
