package host_test

import (
	"testing"
	"time"

	"github.com/djinn/djinn/events/mailbox"
)

func TestAReadTellsWhatIsLeftOfALeaseNow(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.serveThree()
		box := r.node.Mailbox("box")
		must(t, box.Create(t.Context(), mailbox.Lease(time.Hour)))
		end := time.Now().Add(time.Hour)
		for range 5 {
			time.Sleep(7 * time.Second)
			info, err := box.Info(t.Context())
			if err != nil || info.Remaining != time.Until(end) {
				t.Errorf("it has %v left, want %v: %v", info.Remaining, time.Until(end), err)
			}
		}
	})
}
