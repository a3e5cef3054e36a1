package endtoend

import (
	"fmt"
	"strings"
	"testing"

	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/status"
)

func TestACLLimitsTheHistoryAndTheStatus(t *testing.T) {
	runLocked(t, func(t *testing.T, s *lockedSite) {
		s.useCA("device register lamp safe\nalice lookup lamp")
		s.server("hub")
		device, alice := s.node("device"), s.node("alice")
		s.ok(s.offer(device, "safe").CloseBecause("forced open"))
		s.ok(s.offer(device, "lamp").CloseBecause("bulb blown"))
		lamp, err := device.RegisterDetached(t.Context(), lookup.Item{Types: []string{"lamp"}, Name: "spare"}, 0)
		s.ok(err)
		s.ok(device.Deregister(t.Context(), lamp.ID))

		history, err := lookup.ReadHistory(t.Context(), alice.Client, lookup.Template{}, lookup.HistoryOptions{All: true})
		s.ok(err)
		gone, err := lookup.FindGone(t.Context(), alice.Client, lookup.Template{}, lookup.HistoryOptions{})
		s.ok(err)
		report, err := status.Check(t.Context(), alice)
		s.ok(err)
		for _, seen := range []string{fmt.Sprint(history), fmt.Sprint(gone), fmt.Sprint(report)} {
			if strings.Contains(seen, "safe") || strings.Contains(seen, "forced") || !strings.Contains(seen, "bulb blown") {
				t.Errorf("alice sees %s", seen)
			}
		}
		if by := gone.Events[1].Detail; !strings.HasPrefix(by, "deregistered by device (") || !report.OK {
			t.Errorf("the lamp was %s, and the problems are %v", by, report.Problems)
		}
	})
}
