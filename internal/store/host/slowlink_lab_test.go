//go:build lab

package host_test

import (
	"context"
	"flag"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/tuple"
)

var slowTuples = flag.Int("slow-tuples", 20, "how many tuples of 900 kB TestLabSlowLink writes")

func TestLabSlowLink(t *testing.T) {
	t.Parallel()
	c := newLabCluster(t)
	c.serve("a")
	c.serve("b", "--join")
	c.serve("c", "--join")
	leader := c.awaitHealth()
	followers := strings.Split(strings.Replace("abc", leader, "", 1), "")
	slow, fast := followers[0], followers[1]
	sent := c.Host(slow).Throttle("20mbit")

	jobs, start := c.node("client").Space("jobs"), time.Now()
	bulk := tuple.Must("Bulk", tuple.Fields{"pad": strings.Repeat("x", 900_000)})
	for range *slowTuples {
		must(t, jobs.Write(t.Context(), bulk))
	}
	lagging := regexp.MustCompile(`(?m)^` + slow + ` .* \d+ entries behind`)
	proc.Eventually(t, "status to tell of the lagging member", func() bool { return lagging.MatchString(c.djinn("cluster", "status")) })

	c.servers[fast].Kill()
	ctx, cancel := context.WithTimeout(t.Context(), proc.Patience+time.Duration(*slowTuples)*time.Second/2)
	defer cancel()
	must(t, jobs.Write(ctx, tuple.Must("Last", nil)))
	written := int64(*slowTuples * bulk.Size())
	t.Logf("a write that needed the slow member was done after %v; it was sent %d MB for %d MB", time.Since(start), sent()/1e6, written/1e6)
	if sent() > written*3/2 {
		t.Error("too much was sent again")
	}
	if got := strings.TrimSpace(c.djinn("space", "count", "jobs")); got != strconv.Itoa(*slowTuples+1) {
		t.Errorf("the space holds %s tuples", got)
	}
}
