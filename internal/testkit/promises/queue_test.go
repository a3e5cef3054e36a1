//go:build promises

package promises

import (
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestAReleasedStoreRunsQueuesAsBeforeAndRefusesWhatItLacks(t *testing.T) {
	eachRelease(t, func(t *testing.T, release proc.Release) {
		s := newSite(t, release.Build, proc.Build)
		s.serve("--memory")
		s.run("value set bench volts 5 --if-version 0")
		s.run("value get bench volts", `"value":5`)
		s.run("space write s Job {}")
		s.run("space work s Job --backoff 1h --until-empty -- false")
		s.run("space retry s", `"count":1`)
		s.run("mailbox create door")
		for _, line := range []string{
			"value list bench", "value watch bench", "space write s Job {} --delay 1h", "space claims s", "mailbox subscribe door all subject a.b",
		} {
			if p := s.start(line); p.Wait() == 0 || !strings.Contains(p.Stderr.String(), "upgrade") {
				t.Errorf("%s said %s", line, p.Stderr)
			}
		}
		s.run("space count s", `"count":1`)
	})
}
