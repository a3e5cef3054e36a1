//go:build lab && linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

func peakResidentMiB(t *testing.T, p *proc.Process) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		t.Fatal(err)
	}
	kiB, _ := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	return kiB >> 10
}

func TestLabTheServerKeepsToItsMemoryBudget(t *testing.T) {
	const budgetMiB, frozen, hungUp, events, burst = 256, 20, 50, 5000, 50
	binary := proc.Build(t, "cmd/djinn")
	server := proc.Start(t, proc.Command(binary, "serve", "--group", "budget", "--state", t.TempDir(),
		"--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--max-memory", fmt.Sprint(budgetMiB, "MiB")))
	api := server.Stderr.Await(`.*url=(\S+).*`)[1] + "v1/"
	addr := server.Stderr.Await(`.*addr=(127\S+).*`)[1]
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	node, err := djinn.Join(ctx, djinn.IgnoreEnvironment(), djinn.Group("budget"), djinn.Interfaces("lo"), djinn.Locator(addr))
	check(err)
	defer node.Close()
	padded := func(size, n int) tuple.Tuple {
		return tuple.Must("Job", tuple.Fields{"n": n, "pad": strings.Repeat("x", size)})
	}
	batch := func(size, first int) (tuples []tuple.Tuple) {
		for n := range burst {
			tuples = append(tuples, padded(size, first+n))
		}
		return tuples
	}
	untilFull := func(add func(n int) error) {
		t.Helper()
		for n := range 5000 {
			if err := add(n); errors.Is(err, remote.ErrLimit) {
				return
			} else {
				check(err)
			}
		}
		t.Fatal("no limit was reached")
	}

	// The registrar is full, and the store nearly.
	untilFull(func(n int) error {
		_, err := node.Register(ctx, lookup.Item{Types: []string{"filler"}, Name: fmt.Sprint(n), Attributes: []tuple.Tuple{padded(50_000, n)}})
		return err
	})
	check(node.Space("room").Write(ctx, batch(50_000, 0)...))
	untilFull(func(n int) error { return node.Space("filler").Write(ctx, batch(2000, n*burst)...) })
	check(node.Space("room").Delete(ctx))

	var subscribers []*proc.Process
	for range frozen {
		for _, args := range [][]string{{"sub", "news"}, {"space", "watch", "q"}} {
			subscribers = append(subscribers, proc.Start(t, proc.Command(binary, append(args, "--group", "budget", "--locator", addr)...)))
		}
	}
	proc.Eventually(t, "every subscriber to listen", func() bool {
		stats, _ := node.Bus().Stats(ctx)
		check(node.Space("q").Write(ctx, padded(0, 0)))
		for i := 1; i < len(subscribers); i += 2 {
			if subscribers[i].Stdout.String() == "" {
				return false
			}
		}
		return len(stats.Subscriptions) >= frozen
	})
	watch := func(path string) *http.Response {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, api+path, nil)
		response, err := http.DefaultClient.Do(request)
		if check(err); response.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s", path, response.Status)
		}
		return response
	}
	for n := range hungUp {
		watch(fmt.Sprint("spaces/q/watch?where=n>-", n+1)).Body.Close()
	}
	for range 5 {
		watch("subjects/news").Body.Close()
		watch("watch?type=filler").Body.Close()
	}
	live := watch("spaces/q/watch")
	defer live.Body.Close()
	for _, p := range subscribers {
		p.Signal(syscall.SIGSTOP)
		defer p.Kill()
	}

	var loads sync.WaitGroup
	defer loads.Wait()
	loads.Go(func() {
		for n := range events {
			if err := node.Bus().Publish(ctx, "news", tuple.Fields{"n": n, "pad": strings.Repeat("x", 20_000)}); err != nil {
				t.Error(err)
				return
			}
		}
	})
	lines := bufio.NewScanner(live.Body)
	for n := 0; n < events; {
		check(node.Space("q").Write(ctx, batch(20_000, n)...))
		check(node.Space("q").Delete(ctx))
		for end := n + burst; n < end; {
			if !lines.Scan() {
				t.Fatalf("the live reader's stream ended at event %d: %v", n, lines.Err())
			}
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				if !strings.Contains(data, fmt.Sprintf(`"n":%d,`, n)) {
					t.Fatalf("the live reader got %.100s for event %d", data, n)
				}
				n++
			}
		}
	}
	loads.Wait()
	check(node.Bus().Flush(ctx))

	peak := peakResidentMiB(t, server)
	t.Logf("peak resident size: %d MiB of %d", peak, budgetMiB)
	if peak > budgetMiB {
		t.Errorf("the server took %d MiB, with a budget of %d", peak, budgetMiB)
	}
}
