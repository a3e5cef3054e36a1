package dnssd

import (
	"net/netip"
	"slices"
	"time"
)

const (
	// A record is multicast at most once a second, or four times against a probe (RFC 6762 §6).
	repeatGap  = time.Second
	defenceGap = 250 * time.Millisecond
	legacyTTL  = 10 * time.Second
)

// answer handles a query. It returns the unicast answers and schedules the rest.
func (z *zone) answer(now time.Time, from netip.AddrPort, query message) []datagram {
	if !z.reaches(from.Addr()) {
		return nil
	}
	known := lifetimes(query.answers)
	legacy := from.Port() != mdnsPort
	if !legacy && len(query.questions) == 0 {
		z.continueQuery(now, from.Addr(), known, query.truncated)
		return nil
	}
	probe := len(query.authorities) > 0
	delay := spread()
	if query.truncated {
		delay = continuationWait()
	}
	var direct []*answerSet
	asked := map[setKey]bool{}
	for _, q := range query.questions {
		if asked[q.set()] {
			continue
		}
		asked[q.set()] = true
		for _, e := range z.match(q) {
			first := e.records[0]
			switch {
			case e.knownBy(known, 0.5):
			case legacy:
				direct = append(direct, e)
			case probe:
				z.schedule(e, later(now, e.sent.Add(defenceGap)), netip.Addr{})
			// On this host, a unicast to the shared port could reach the wrong program.
			case q.unicast && !query.truncated && now.Sub(e.sent) < first.ttl/4 && !z.owns(from.Addr()):
				direct = append(direct, e)
			case first.unique && len(query.questions) == 1 && !query.truncated:
				z.schedule(e, later(now, e.sent.Add(repeatGap)), from.Addr())
			default:
				z.schedule(e, later(now.Add(delay), e.sent.Add(repeatGap)), from.Addr())
			}
		}
	}
	if direct == nil {
		return nil
	}
	if legacy {
		return z.datagrams(from, []message{z.legacyReply(query, direct)})
	}
	if packets := compose(z.splitter(true), direct, func(*answerSet) bool { return true }); len(packets) == 1 {
		return z.datagrams(from, packets)
	}
	// A sender's address can be forged, so more than one packet goes by multicast, whose rate is bounded.
	for _, e := range direct {
		z.schedule(e, later(now.Add(delay), e.sent.Add(repeatGap)), from.Addr())
	}
	return nil
}

// continuationWait leaves time for the rest of a query's known answers (RFC 6762 §7.2).
func continuationWait() time.Duration { return between(400*time.Millisecond, 500*time.Millisecond) }

func (z *zone) continueQuery(now time.Time, asker netip.Addr, known map[recordKey]time.Duration, more bool) {
	z.cancel(func(e *answerSet) bool { return e.asker == asker && e.knownBy(known, 0.5) })
	if !more {
		return
	}
	wait := now.Add(continuationWait())
	for _, e := range z.pending {
		if e.asker == asker {
			e.due = later(e.due, wait)
		}
	}
}

// legacyReply answers a plain DNS client in one packet (RFC 6762 §6.7).
func (z *zone) legacyReply(query message, answerSets []*answerSet) message {
	s := z.splitter(true)
	for _, q := range query.questions {
		s.add(message{questions: []question{q}})
	}
	packets := compose(s, answerSets, func(*answerSet) bool { return true })
	reply := packets[0]
	reply.id = query.id
	reply.truncated = slices.ContainsFunc(packets[1:], func(m message) bool { return len(m.answers) > 0 })
	for _, section := range [][]record{reply.answers, reply.extras} {
		for i := range section {
			section[i].unique, section[i].ttl = false, min(section[i].ttl, legacyTTL)
		}
	}
	return reply
}

// overhear takes in another responder's answers. They make the same answers of
// ours needless (RFC 6762 §7.4), unless they would expire them early (§6.6).
func (z *zone) overhear(now time.Time, records []record) {
	for _, r := range records {
		e := z.answerSets[answerKey(r)]
		if e == nil || !e.live {
			continue
		}
		ours := slices.ContainsFunc(e.records, func(own record) bool { return own.key() == r.key() })
		if ours && r.ttl < e.records[0].ttl/2 {
			z.schedule(e, later(now.Add(spread()), e.sent.Add(defenceGap)), netip.Addr{})
		}
	}
	if len(z.pending) == 0 {
		return
	}
	known := lifetimes(records)
	z.cancel(func(e *answerSet) bool {
		// Our own unique records come back as echoes, which prove nothing to a new asker.
		if e.records[0].unique || now.Sub(e.sent) < repeatGap || !e.knownBy(known, 1) {
			return false
		}
		e.sent = now
		return true
	})
}

func (z *zone) schedule(e *answerSet, at time.Time, asker netip.Addr) {
	if e.due.IsZero() {
		z.pending = append(z.pending, e)
	} else if e.asker != asker {
		asker = netip.Addr{}
	}
	e.due, e.asker = sooner(e.due, at), asker
}

func (z *zone) cancel(needless func(*answerSet) bool) {
	z.pending = slices.DeleteFunc(z.pending, func(e *answerSet) bool {
		if !needless(e) {
			return false
		}
		e.due = time.Time{}
		return true
	})
}

// flush multicasts the answers that are due, and says when the next one is.
func (z *zone) flush(now time.Time) (out []datagram, next time.Time) {
	var due []*answerSet
	for _, e := range z.pending {
		if reached(now, e.due) {
			due = append(due, e)
		}
	}
	if due != nil {
		out = z.datagrams(z.group(), compose(z.splitter(true), due, func(e *answerSet) bool {
			if !reached(now, e.due) && now.Sub(e.sent) < repeatGap {
				return false
			}
			e.sent = now
			return true
		}))
		z.cancel(func(e *answerSet) bool { return e.sent.Equal(now) && (reached(now, e.due) || e.asker.IsValid()) })
	}
	for _, e := range z.pending {
		next = sooner(next, e.due)
	}
	return out, next
}

// compose lays out answers, each beside its extras. It offers every answer set to
// take once, and leaves out those that take refuses.
func compose(s *splitter, answers []*answerSet, take func(*answerSet) bool) []message {
	isAnswer, placed := map[*answerSet]bool{}, map[*answerSet]bool{}
	for _, e := range answers {
		isAnswer[e] = true
	}
	for _, answer := range answers {
		var part message
		for _, e := range append([]*answerSet{answer}, answer.extras...) {
			if placed[e] {
				continue
			}
			placed[e] = true
			switch {
			case !take(e):
			case isAnswer[e]:
				part.answers = append(part.answers, e.records...)
			default:
				part.extras = append(part.extras, e.records...)
			}
		}
		if len(part.answers)+len(part.extras) > 0 {
			s.add(part)
		}
	}
	return s.packets
}
