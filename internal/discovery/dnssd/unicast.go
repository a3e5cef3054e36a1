package dnssd

import (
	"net/netip"
	"time"

	"github.com/miekg/dns"
)

// The rules for Query.PreferUnicast. When n responders answer by multicast, each hears
// all the others, so one question costs n² packets read. One-shot questions cost n.

const (
	// unicastInterval is the longest back-off at which a question is still kept from multicast. The first that is not
	// comes after 7 s, before the token lifetime of the unicast answers ends.
	unicastInterval = 2 * time.Second
	// fewResponders cost each other little, and their multicast answers spare other askers a question.
	fewResponders = 16
	// stallTime is how late a scan must be to mean that this host has stalled.
	stallTime = 10 * time.Millisecond
	// unicastWait is how much longer the first question waits if there is reason to expect unicast answers.
	unicastWait = 150 * time.Millisecond
)

// prefersUnicast reports whether a is still in the time for which its browse asked that.
func (a *repeatedQuestion) prefersUnicast() bool {
	return a != nil && a.preferUnicast && a.interval <= unicastInterval
}

// noteUnicast takes in the answers to a one-shot question. Those of this host prove nothing, as they pass no firewall.
func (q *querier) noteUnicast(w *linkQuerier, sender netip.Addr, answers []record) {
	if !w.IsLoopback() && w.Has(sender) {
		return
	}
	for _, r := range answers {
		if a := w.asking[r.set()]; a != nil && r.kind == dns.TypePTR && !a.unicastWorks {
			a.unicastWorks = true
			if other := q.links[linkID{w.Index, !w.v6}]; other != nil && other.asking[r.set()] != nil {
				other.asking[r.set()].otherFamilyWorks = true
			}
		}
	}
}

// spareMulticast deals with a question that is due, and reports true, if it need not be answered by multicast now.
func (w *linkQuerier) spareMulticast(now time.Time, key setKey, a *repeatedQuestion, stalled bool) bool {
	first := a.interval == 0
	switch {
	case !a.prefersUnicast():
		return false
	case a.unicastWorks && first:
		a.asked(now)
	case a.unicastWorks && len(w.sets[key]) > fewResponders:
		w.askOneShot(question{name: key.name, kind: key.kind})
		a.asked(now)
	case first && (stalled || a.otherFamilyWorks) && !a.postponed: // Answers may be on their way, or waiting unread.
		a.postponed, a.next = true, now.Add(unicastWait)
	default:
		return false
	}
	return true
}
