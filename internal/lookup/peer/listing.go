package peer

import (
	"time"

	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/internal/discovery/wire"
)

// A listing is what one browser has heard of the peers of some groups. A nil listing hears nothing.
type listing struct {
	browser   *dnssd.Browser // nil if the endpoint has closed
	groups    []string
	instances map[string]dnssd.Instance // by name
	runs      map[string]dnssd.Instance
	// fresh holds the names of the instances that have spoken since began. The rest were in the cache, and may be long gone.
	fresh map[string]bool
	began time.Time
}

// listen asks for the peers that may hold items with all the types.
func (r *searcher) listen(types []string) *listing {
	// After a loss, peers are about to announce themselves, and many readers are asking.
	query := dnssd.Query{Type: wire.PeerType, MaxInterval: queryInterval, MulticastOnly: r.afterLoss, PreferUnicast: true, Repeats: true}
	if len(types) > 0 {
		query.Type = wire.PeerSubtype(types[0]) + "._sub." + wire.PeerType
	}
	began := time.Now()
	browser, _ := r.began.Endpoint.Browse(query) // it fails only when the spell is over
	return &listing{browser: browser, groups: r.began.Groups, instances: map[string]dnssd.Instance{}, fresh: map[string]bool{}, began: began}
}

func (l *listing) changed() <-chan struct{} {
	if l == nil || l.browser == nil {
		return nil
	}
	return l.browser.Changed()
}

// update catches up with the browser, and reports whether a peer is new.
func (l *listing) update() (grew bool) {
	if l.browser == nil {
		return false
	}
	events := l.browser.Poll()
	if len(events) == 0 {
		return false
	}
	for _, event := range events {
		if event.Kind == dnssd.Removed {
			delete(l.instances, event.Instance.Name)
			delete(l.fresh, event.Instance.Name)
		} else {
			l.instances[event.Instance.Name] = event.Instance
			l.fresh[event.Instance.Name] = !event.Heard.Before(l.began)
		}
	}
	before := l.runs
	l.runs = map[string]dnssd.Instance{}
	for _, in := range l.instances {
		if run := runOf(in, l.groups); run != "" {
			_, known := before[run]
			l.runs[run], grew = in, grew || !known
		}
	}
	return grew
}

// spoke reports whether a peer is announced, and has shown since the listing began that it is alive.
func (l *listing) spoke(run string) bool {
	in, listed := l.runs[run]
	return listed && l.fresh[in.Name]
}

func (l *listing) askAgain() {
	if l.browser != nil {
		l.browser.AskAgain()
	}
}

func (l *listing) close() {
	if l != nil && l.browser != nil {
		l.browser.Close()
	}
}
