package daemon

import (
	"cmp"
	"context"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/djinn/djinn/events/bus"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/bus/subject"
	"github.com/djinn/djinn/internal/bus/wire"
)

// maxListed bounds the subjects that are counted, and the subscriptions that are listed.
const maxListed = 1024

// subjectCounts counts the traffic on each subject.
type subjectCounts struct {
	mu      sync.Mutex
	counted map[string]*bus.SubjectStats
}

func (c *subjectCounts) add(r run, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.counted[r.subject]
	if stats == nil {
		if len(c.counted) >= maxListed {
			return
		}
		stats = &bus.SubjectStats{Subject: strings.Clone(r.subject)}
		c.counted[stats.Subject] = stats
	}
	stats.Messages += uint64(bits.OnesCount64(r.mask))
	stats.Bytes += uint64(r.size)
	stats.Last = now
}

// forget makes room in a full list, by dropping the subjects that have gone quiet.
func (c *subjectCounts) forget(horizon time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.counted) >= maxListed {
		maps.DeleteFunc(c.counted, func(_ string, stats *bus.SubjectStats) bool { return stats.Last.Before(horizon) })
	}
}

// list returns the subjects that the caller may subscribe to.
func (c *subjectCounts) list(caller *secure.Caller) []bus.SubjectStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	listed := []bus.SubjectStats{}
	for name, counted := range c.counted {
		if caller.May(secure.Subscribe, name) {
			listed = append(listed, *counted)
		}
	}
	return listed
}

func (d *Daemon) countDelivery(s *subscription, delivery *wire.Delivery) {
	messages := 0
	for i := range delivery.Parcels {
		messages += delivery.Parcels[i].Count()
	}
	d.delivered.Add(uint64(messages))
	d.lost.Add(delivery.Loss.Count)
	s.sent.Store(delivery.Cursor.Count)
}

func (d *Daemon) stats(ctx context.Context, _ struct{}) (bus.Stats, error) {
	stats, receivers := d.snapshot(secure.CallerFrom(ctx))
	stats.Delivered, stats.Lost, stats.Nacks = d.delivered.Load(), d.lost.Load(), d.nacks.Load()
	stats.Multicast, stats.Repairs = d.transmitter.multicasts.Load(), d.transmitter.repairs.Load()
	for i, rx := range receivers {
		if rx != nil {
			stats.Peers[i].Transport = rx.transport()
		}
	}
	slices.SortFunc(stats.Subjects, func(a, b bus.SubjectStats) int { return cmp.Compare(a.Subject, b.Subject) })
	slices.SortFunc(stats.Subscriptions, func(a, b bus.SubscriptionStats) int {
		return cmp.Or(cmp.Compare(a.Pattern, b.Pattern), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Client, b.Client))
	})
	slices.SortFunc(stats.Peers, func(a, b bus.PeerStats) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	stats.Subscriptions = stats.Subscriptions[:min(len(stats.Subscriptions), maxListed)]
	return stats, nil
}

// snapshot returns what the daemon's lock guards, and the receiver of each peer that is in reach.
func (d *Daemon) snapshot(caller *secure.Caller) (bus.Stats, []*receiver) {
	d.mu.Lock()
	defer d.mu.Unlock()
	stats := bus.Stats{Subjects: d.subjects.list(caller), Subscriptions: []bus.SubscriptionStats{}, Peers: []bus.PeerStats{}}
	for i := range d.lanes {
		l := &d.lanes[i]
		stats.Published += l.published
		stats.Received += l.received
		stats.Transmitted += l.transmitted
	}
	for _, s := range d.subscriptions {
		queued := s.queue.count()
		for _, w := range s.exportedInterests() {
			if !subject.IsInbox(w.Pattern) && caller.May(secure.Subscribe, w.Pattern) {
				stats.Subscriptions = append(stats.Subscriptions, bus.SubscriptionStats{
					Pattern: w.Pattern, Group: s.group, Client: s.client, Router: s.router != 0, Away: w.Away,
					Backlog: queued - min(s.sent.Load(), queued),
				})
			}
		}
	}
	receivers := make([]*receiver, len(d.peers))
	for _, p := range d.peers {
		if p.session != nil {
			receivers[len(stats.Peers)] = p.session.receiver
		}
		stats.Peers = append(stats.Peers, bus.PeerStats{ID: p.id.String(), Name: p.name, Transport: "none"})
	}
	return stats, receivers
}
