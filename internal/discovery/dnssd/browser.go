package dnssd

import (
	"cmp"
	"context"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/miekg/dns"

	"github.com/djinn/djinn/internal/base/wake"
)

// A Query says what to browse for.
type Query struct {
	// Type is a service type or subtype, in any form that ParseType accepts.
	Type string
	// MaxInterval caps the pause between questions, which doubles from a second. Default: an hour.
	MaxInterval time.Duration
	// Repeats asks for Repeated events.
	Repeats bool
	// Devices says that the instances are other people's, and may be sloppy. Addresses that do
	// not work on their link are left out, an instance is reported even if it has none, no SRV
	// record or a name of another type, and each question is also asked in the way that responders answer by unicast.
	Devices bool
	// MulticastOnly leaves out the first question's copy that responders answer at once by unicast.
	// It is for questions that many hosts ask together.
	MulticastOnly bool
	// PreferUnicast keeps the first seconds' questions from being answered by multicast, on links
	// where unicast answers arrive. It is for types that many hosts offer. To make up for loss, use AskAgain.
	PreferUnicast bool
}

// An EventKind says what happened to an instance.
type EventKind int

// For each instance the order is Added, any number of Changed and Repeated, Removed.
const (
	Added EventKind = iota + 1
	Changed
	Removed
	// Repeated means that the instance was heard again, unchanged.
	Repeated
)

// An Event carries the instance as it is now, or as it was before its removal.
type Event struct {
	Kind     EventKind
	Instance Instance
	// Goodbye says that a Removed instance was withdrawn, and did not just fall silent.
	Goodbye bool
	// Heard is when the instance last spoke, which is earlier than the browser's start if it comes from the cache.
	Heard time.Time
}

// A Browser follows the instances of one type, merged across links.
type Browser struct {
	endpoint *Endpoint
	browse   *browse
	repeats  bool
	wake     wake.Signal
	done     chan struct{}
	told     map[string]resolvedInstance
}

// Browse starts looking for instances. It reports one once its port, TXT
// strings and an address are known, all from one device.
func (e *Endpoint) Browse(q Query) (*Browser, error) {
	serviceType, subtype, err := ParseType(q.Type)
	if err != nil {
		return nil, err
	}
	return e.startBrowser(&browse{
		name: fold(browseName(serviceType, subtype)), serviceType: serviceType, subtype: subtype,
		devices: q.Devices, multicastOnly: q.MulticastOnly, preferUnicast: q.PreferUnicast,
		maxInterval: max(cmp.Or(q.MaxInterval, lastInterval), firstInterval),
	}, q.Repeats)
}

// BrowseTypes starts looking for service types. Its instances have only a Type.
func (e *Endpoint) BrowseTypes() (*Browser, error) {
	return e.startBrowser(&browse{name: typesName, maxInterval: lastInterval, devices: true}, false)
}

func (e *Endpoint) startBrowser(what *browse, repeats bool) (*Browser, error) {
	b := &Browser{endpoint: e, browse: what, repeats: repeats, wake: wake.NewSignal(), done: make(chan struct{})}
	err := e.do(func(now time.Time) {
		e.browsers[b] = true
		e.querier.add(now, what)
		b.wake.Notify()
	})
	if err != nil {
		return nil, err
	}
	return b, nil
}

// Next waits for the difference between what it has reported and what is known
// now. Nothing queues, so a slow caller costs no memory and skips only states
// that have passed. After Close it returns net.ErrClosed.
func (b *Browser) Next(ctx context.Context) ([]Event, error) {
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-b.done:
			return nil, net.ErrClosed
		case <-b.wake:
		}
		if events := b.Poll(); len(events) > 0 {
			return events, nil
		}
	}
}

// Changed is ready when Poll may have something. It is for a caller that does not use Next.
func (b *Browser) Changed() <-chan struct{} { return b.wake }

// Poll is Next without the wait.
func (b *Browser) Poll() []Event {
	b.endpoint.mu.Lock()
	defer b.endpoint.mu.Unlock()
	if !b.endpoint.browsers[b] {
		return nil
	}
	view := b.endpoint.querier.view(time.Now(), b.browse)
	events := difference(b.told, view, b.repeats)
	b.told = view
	return events
}

func difference(before, after map[string]resolvedInstance, repeats bool) []Event {
	var events []Event
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if _, ok := after[name]; !ok {
			events = append(events, Event{Kind: Removed, Instance: before[name].Instance, Goodbye: before[name].leaving})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(after)) {
		now := after[name]
		switch was, ok := before[name]; {
		case !ok:
			events = append(events, Event{Kind: Added, Instance: now.Instance, Heard: now.heard})
		case !was.equal(now.Instance):
			events = append(events, Event{Kind: Changed, Instance: now.Instance, Heard: now.heard})
		case repeats && now.heard.After(was.heard):
			events = append(events, Event{Kind: Repeated, Instance: now.Instance, Heard: now.heard})
		}
	}
	return events
}

// Complete reports whether no answer so far hints at an instance that Next has yet to report.
func (b *Browser) Complete() bool {
	b.endpoint.mu.Lock()
	defer b.endpoint.mu.Unlock()
	q, now := b.endpoint.querier, time.Now()
	return q.complete(now, b.browse) && len(q.view(now, b.browse)) == len(b.told)
}

// Requery asks at once, and starts the back-off afresh.
func (b *Browser) Requery() {
	_ = b.endpoint.do(func(now time.Time) {
		if b.endpoint.browsers[b] {
			b.endpoint.querier.restart(now, b.browse)
		}
	})
}

// AskAgain repeats the question that responders answer at once by unicast, on the links where some have.
func (b *Browser) AskAgain() {
	_ = b.endpoint.do(func(time.Time) {
		ask := question{name: b.browse.name, kind: dns.TypePTR}
		for _, w := range b.endpoint.querier.links {
			if a := w.asking[ask.set()]; a != nil && a.unicastWorks {
				w.askOneShot(ask)
			}
		}
	})
}

// Close stops the questions and ends Next.
func (b *Browser) Close() {
	_ = b.endpoint.do(func(time.Time) {
		if b.endpoint.browsers[b] {
			b.end()
		}
	})
}

func (b *Browser) end() {
	delete(b.endpoint.browsers, b)
	b.endpoint.querier.remove(b.browse)
	close(b.done)
}
