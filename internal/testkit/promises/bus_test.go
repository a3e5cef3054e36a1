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
				sub := s.start("sub n")
				proc.Eventually(t, "the subscription", func() bool {
					s.run("pub n {}")
					return sub.Stdout.String() != ""
				})
				const count = 3000 // a megabyte, so many calls
				var lines strings.Builder
				for n := range count {
					fmt.Fprintf(&lines, "{\"n\":%d,\"pad\":\"%0300d\"}\n", n, 0)
				}
				pub := s.command(s.clients, "cmd/djinn", "pub n")
				pub.Stdin = strings.NewReader(lines.String())
				proc.Run(t, pub)
				proc.Eventually(t, "the last message", func() bool { return strings.Contains(sub.Stdout.String(), fmt.Sprintf(`"n":%d,`, count-1)) })
				got := strings.Split(sub.Stdout.String(), `"n":`)[1:]
				for n, rest := range got {
					if !strings.HasPrefix(rest, fmt.Sprint(n, ",")) {
						t.Fatalf("in place of message %d came %.20s", n, rest)
					}
				}
			})
		}
	})
}
