//go:build promises

package promises

import (
	"fmt"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestABurstOnTheBusCrossesVersionsWholeAndInOrder(t *testing.T) {
	eachRelease(t, func(t *testing.T, release proc.Release) {
		for name, pair := range map[string][2]version{"old client": {proc.Build, release.Build}, "old server": {release.Build, proc.Build}} {
			t.Run(name, func(t *testing.T) {
				s := newSite(t, pair[0], pair[1])
				s.serve("--memory")
				sendBurst(s, s, "n")
			})
		}
	})
}

func TestDaemonsOfTwoVersionsPassMessagesBothWays(t *testing.T) {
	eachRelease(t, func(t *testing.T, release proc.Release) {
		old, current := newSite(t, release.Build, release.Build), newSite(t, proc.Build, proc.Build)
		current.env = append(current.env, "DJINN_GROUP="+old.group)
		old.serve("--memory")
		current.serve("--memory --locator " + old.addr)
		for _, s := range []*site{old, current} { // Each client keeps to the daemon of its own version.
			s.env = append(s.env, "DJINN_LOCATOR="+s.addr)
		}
		sendBurst(old, current, "forth")
		sendBurst(current, old, "back")
		for _, s := range []*site{old, current} {
			if stats := s.request("GET /v1/subjects", ""); strings.Contains(stats, `"received":0`) {
				t.Errorf("nothing came from the other daemon: %s", stats)
			}
		}
	})
}

// sendBurst checks that what a client of one site publishes reaches one of another, whole and in order.
func sendBurst(from, to *site, subject string) {
	t := from.t
	sub := to.start("sub " + subject)
	proc.Eventually(t, "the subscription", func() bool {
		from.run("pub " + subject + " {}")
		return sub.Stdout.String() != ""
	})
	const count = 3000 // a megabyte, so many calls
	var lines strings.Builder
	for n := range count {
		fmt.Fprintf(&lines, "{\"n\":%d,\"pad\":\"%0300d\"}\n", n, 0)
	}
	pub := from.command(from.clients, "cmd/djinn", "pub "+subject)
	pub.Stdin = strings.NewReader(lines.String())
	proc.Run(t, pub)
	proc.Eventually(t, "the last message", func() bool { return strings.Contains(sub.Stdout.String(), fmt.Sprintf(`"n":%d,`, count-1)) })
	for n, rest := range strings.Split(sub.Stdout.String(), `"n":`)[1:] {
		if !strings.HasPrefix(rest, fmt.Sprint(n, ",")) {
			t.Fatalf("in place of message %d came %.20s", n, rest)
		}
	}
}
