package peer

import (
	"fmt"
	"time"
)

// Status is how a search stands. The zero Status is that of one that is not running.
type Status struct {
	// Settled says that the peers that were there at the start have had their chance.
	Settled bool
	// Answered says that some peer of the node's groups did, if only to show that it holds other types.
	Answered bool
	// Denied says that a registrar refuses this host, so the peers may not be all there is.
	Denied bool
	// Missing counts the peers that may match, have spoken during this search, and have not given their items.
	// Example is the name of one of them.
	Missing int
	Example string
	// Arriving says that peers are still being heard, or still answering, so those that are Missing need not be silent.
	Arriving bool
	// Failure is ErrCrowded, or else why some peer did not answer.
	Failure error
}

// Shortfall says why the items that peers gave may not be all, or returns "".
func (s Status) Shortfall() string {
	const remedy = "allow more time (--timeout), or run `djinn serve` on any one machine"
	switch {
	case s.Missing > 0 && s.Arriving:
		return fmt.Sprintf("time ran out with %d of the peers that were heard yet to answer; %s", s.Missing, remedy)
	case s.Arriving:
		return "time ran out while more peers were being heard; " + remedy
	case s.Missing == 1:
		return fmt.Sprintf("the peer %q was heard but did not answer; check that no firewall blocks its TCP port", s.Example)
	case s.Missing > 1:
		return fmt.Sprintf("%d peers, such as %q, were heard but did not answer; check that no firewall blocks their TCP ports", s.Missing, s.Example)
	}
	return ""
}

// tally brings up to date what the status says of the peers that have yet to answer.
func (r *searcher) tally(now time.Time) {
	s := &r.status
	s.Missing, s.Example = 0, ""
	for run, in := range r.matching.runs {
		if l := r.leads[run]; r.matching.spoke(run) && (l == nil || !l.accounted) {
			if s.Missing++; s.Example == "" || in.Name < s.Example {
				s.Example = in.Name
			}
		}
	}
	if !r.patient { // A watch meets new peers after it has settled too.
		s.Arriving = s.Missing > 0 && r.awaited(now)
		return
	}
	hearing := !r.last.IsZero() && now.Before(r.last.Add(r.quiet()))
	s.Arriving = !s.Settled && (hearing || s.Missing > 0 && now.Before(r.patienceEnd()))
}
