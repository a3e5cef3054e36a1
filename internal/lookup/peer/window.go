package peer

import "time"

const (
	// A search listens for leastWindow, and then until no new peer has been heard for a
	// while: as long as the last one took to answer, within leastQuiet and mostQuiet.
	leastWindow = 100 * time.Millisecond
	leastQuiet  = 40 * time.Millisecond
	mostQuiet   = 250 * time.Millisecond
	// The unicast answers of more than manyPeers may overflow a socket's buffer, so there is time for a whole second round.
	manyPeers  = 64
	manyWindow = 400 * time.Millisecond
	// lossWindow is the time in which the nodes that lost one registrar start to answer.
	lossWindow = answerAfter + answerSpread + leastWindow
	// mostGathering bounds that for a watch, from the first peer heard, however many follow.
	mostGathering = 1500 * time.Millisecond
	// stallTime is how late a timer must be to mean that this host has stalled.
	stallTime = 10 * time.Millisecond
	// stragglerWait is how long a watch waits for peers that were heard while none of them makes progress.
	stragglerWait = 500 * time.Millisecond
)

// A gathering decides when the peers that are there have all been heard. It does no I/O.
type gathering struct {
	afterLoss bool
	// patient is set for a search that has a deadline, and so needs no bounds of its own.
	patient           bool
	asked, askedAgain time.Time
	window            time.Duration
	// first and last are when new peers were heard, and progressed when one was last dialled or answered.
	first, last, progressed time.Time
	// grew says that a new peer has been heard since the last question.
	grew bool
	// notBefore holds off the end after this host has stalled.
	notBefore time.Time
	dialling  bool
}

// newGathering starts at now. LostAt is when a registrar was last lost, or zero.
func newGathering(now, lostAt time.Time, afterLoss, patient bool) gathering {
	if afterLoss {
		return gathering{afterLoss: true, patient: patient, asked: now, window: lossWindow}
	}
	return gathering{patient: patient, asked: now, window: max(leastWindow, lostAt.Add(lossWindow).Sub(now))}
}

// heard notes a new peer, which makes total.
func (g *gathering) heard(now time.Time, total int) {
	if g.last, g.grew = now, true; g.first.IsZero() {
		g.first = now
	}
	if total > manyPeers {
		g.window = max(g.window, manyWindow)
	}
}

// quietAt is when listening has gone on long enough, unless another peer is heard.
func (g *gathering) quietAt() time.Time {
	end := g.window
	if !g.last.IsZero() {
		heardAll := max(g.last.Sub(g.asked)+g.quiet(), g.askedAgain.Sub(g.asked)+g.quiet()/2)
		if !g.patient {
			heardAll = min(heardAll, g.first.Sub(g.asked)+mostGathering)
		}
		end = max(end, heardAll)
	}
	return g.afterStall(g.asked.Add(end))
}

// quiet is how long a silence must follow the last new peer.
func (g *gathering) quiet() time.Duration {
	return min(max(g.last.Sub(g.asked), leastQuiet), mostQuiet)
}

// askAgainAt is halfway through that silence, or zero if the last question brought nobody new. Questions
// and answers get lost, so only such a one shows that all were heard. After a loss, too many are asking.
func (g *gathering) askAgainAt() time.Time {
	if g.afterLoss || !g.grew {
		return time.Time{}
	}
	return g.last.Add(g.quiet() / 2)
}

func (g *gathering) patienceEnd() time.Time { return g.afterStall(g.progressed.Add(stragglerWait)) }

// woke notes that a timer for due fired at now. If that is late, this host is
// starved, and answers may be waiting unread, so it listens on for as long again.
func (g *gathering) woke(due, now time.Time) {
	if late := now.Sub(due); late > stallTime && (g.patient || now.Sub(g.asked) < mostGathering) {
		g.notBefore = now.Add(min(late, mostQuiet))
	}
}

func (g *gathering) afterStall(end time.Time) time.Time {
	if g.notBefore.After(end) {
		return g.notBefore
	}
	return end
}
