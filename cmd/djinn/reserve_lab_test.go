//go:build lab

package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/lookup"
)

// measuring notes each moment of its work in the file $0, for as long as it must and then a little more.
// It ignores SIGTERM, so that it goes on to the last moment that it is allowed.
const measuring = `trap '' TERM; use() { echo "$DJINN_NAME $DJINN_FENCE $1" >>"$0"; sleep 0.05; }
use $1; echo held; until test -e "$0.finish"; do use $1; done; use $1; use $1`

// checkTurns reads the notes of jobs numbered from 0. Those from the number jobs on are latecomers, which joined the line behind the last run of each other one.
// On each scope the token must never fall or be shared. A job has starved if it had no turn until every latecomer had had one.
// The exact order is tested on fake time, since a waiter that a busy machine stalls may be passed over.
func checkTurns(notes string, jobs, latecomers int) error {
	type turn struct {
		token uint64
		job   int
	}
	latest, tokens := map[string]turn{}, make([]uint64, jobs+latecomers)
	for line := range strings.Lines(notes) {
		var scope string
		var now turn
		if _, err := fmt.Sscan(line, &scope, &now.token, &now.job); err != nil {
			return fmt.Errorf("the note %q: %w", line, err)
		}
		if last := latest[scope]; now != last && now.token <= last.token {
			return fmt.Errorf("%s had two holders: %+v worked on it after %+v began", scope, now, last)
		}
		latest[scope], tokens[now.job] = now, max(tokens[now.job], now.token)
	}
	if job := slices.Index(tokens, 0); job >= 0 {
		return fmt.Errorf("job %d starved: it had no turn", job)
	}
	if last := slices.Index(tokens, slices.Max(tokens)); last < jobs {
		return fmt.Errorf("job %d starved: all %d latecomers went before it", last, latecomers)
	}
	return nil
}

func TestLabTheCheckOfTurnsCanFail(t *testing.T) {
	for notes, want := range map[string]string{
		"a 1 0,b 2 1,a 1 0,a 3 2,b 4 3": "<nil>",
		"a 1 0,a 2 2,a 3 1,a 4 3":       "<nil>",
		"a 1 0,a 2 1,a 1 0":             "two holders",
		"a 1 0,a 1 1":                   "two holders",
		"a 1 0,a 2 2,a 3 3":             "job 1 starved",
		"a 1 0,a 2 1,a 3 2,a 4 3,a 5 0": "job 0 starved",
	} {
		if got := fmt.Sprint(checkTurns(strings.ReplaceAll(notes, ",", "\n"), 2, 2)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", notes, got, want)
		}
	}
}

func TestLabTenJobsShareThreeScopes(t *testing.T) {
	t.Parallel()
	// Only what is meant to run out has the short lease. On a busy machine it may do so early.
	const jobCount, latecomers, shortLease, longLease = 10, 6, "5s", "5m"
	binary, l, notes := proc.Build(t, "cmd/djinn"), lab.New(t), filepath.Join(t.TempDir(), "notes")
	ci, laptop, rack := l.Host("ci"), l.Host("laptop"), l.Host("rack")
	ask := func(args ...string) string {
		p := ci.Start(binary, append(args, "--json")...)
		p.Wait()
		return p.Stdout.String()
	}
	leaderAmong := func(members int) (leader string) {
		proc.Eventually(t, "a leader", func() bool {
			for _, status := range decodeLines[admin.Status](t, ask("cluster", "status")) {
				inReach := slices.DeleteFunc(slices.Clone(status.Members), func(m admin.Member) bool { return !m.Reachable })
				if i := slices.IndexFunc(inReach, func(m admin.Member) bool { return m.Role == admin.Leader }); i >= 0 && status.Voters() == 3 && len(inReach) == members {
					leader = inReach[i].Host
				}
			}
			return leader != ""
		})
		return leader
	}
	servers := map[string]*proc.Process{"a": l.Host("a").Start(binary, "serve")}
	for _, host := range []string{"b", "c"} {
		servers[host] = l.Host(host).Start(binary, "serve", "--join")
	}
	plugIn := func(n int, lease string, command ...string) *proc.Process {
		name := fmt.Sprint("scope-", n)
		p := rack.Start(binary, append([]string{"register", "scope", "--name", name, "--port", "5025", "--lease", lease, "bw=1000"}, command...)...)
		ci.Run(binary, "find", "scope", "name="+name, "--wait", "20s")
		return p
	}
	leaderAmong(3)
	scopes := []*proc.Process{
		plugIn(1, longLease), plugIn(2, shortLease),
		plugIn(3, longLease, "--", "sh", "-c", `until test -e "$0.off"; do sleep 0.2; done; exit 3`, notes),
	}

	jobs := make([]*proc.Process, jobCount+latecomers)
	start := func(job int, host *lab.Host, lease, condition string) *proc.Process {
		jobs[job] = host.Start(binary, "reserve", "scope", condition, "--as", fmt.Sprint("job-", job), "--lease", lease, "--grace", "200ms",
			"--", "sh", "-c", measuring, notes, fmt.Sprint(job))
		return jobs[job]
	}
	kill := func(job int) {
		if !wake.IsClosed(jobs[job].Done()) {
			jobs[job].Kill()
		}
	}
	unserved := func(p *proc.Process) bool { return !strings.Contains(p.Stdout.String(), "held") }
	start(0, laptop, shortLease, "name=scope-1").Stdout.Await("held")
	start(1, ci, longLease, "name=scope-2").Stdout.Await("held")
	start(2, ci, shortLease, "bw>=500").Stdout.Await("held")
	start(3, ci, shortLease, "bw>=500")
	inLine := func(p *proc.Process) bool { return !unserved(p) || strings.Contains(p.Stderr.String(), "in line") }
	proc.Eventually(t, "job 3 to be first in line", func() bool { return inLine(jobs[3]) })
	lineUp := func(from, to int) {
		for job := from; job < to; job++ {
			start(job, ci, longLease, "bw>=500")
		}
		for _, p := range jobs[from:to] {
			proc.Eventually(t, "each job to join the line", func() bool { return inLine(p) })
		}
	}
	lineUp(4, jobCount)

	// One holder is cut off, one loses its scope, and one is killed.
	l.Partition(laptop)
	scopes[1].Kill()
	kill(2)
	if cutOff, bereft := jobs[0].Wait(), jobs[1].Wait(); cutOff != statusLost || bereft != statusLost {
		t.Fatalf("the statuses are %d and %d", cutOff, bereft)
	}
	jobs[1].Stderr.Await(`scope-2 has gone \(expired`)
	scopes[1] = plugIn(2, longLease)
	proc.Eventually(t, "every scope to pass on", func() bool { return len(slices.DeleteFunc(slices.Clone(jobs[3:jobCount]), unserved)) >= len(scopes) })
	servers[leaderAmong(3)].Kill()
	kill(3)
	leaderAmong(2)

	// The four that were ended try again, as CI would. The others must not notice the election.
	lineUp(0, 4)
	// With nobody behind them, the ten would all be served in the end by any rule.
	lineUp(jobCount, len(jobs))
	write := func(path string) {
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write(notes + ".finish")
	for job, p := range jobs {
		if status := p.Wait(); status != statusDone {
			t.Fatalf("job %d ended with status %d", job, status)
		}
	}
	text, err := os.ReadFile(notes)
	if err = cmp.Or(err, checkTurns(string(text), jobCount, latecomers)); err != nil {
		t.Error(err)
	}

	scopes[0].Stop()
	write(notes + ".off")
	scopes[2].Wait()
	var departures []string
	proc.Eventually(t, "the last departure in the history", func() bool {
		departures = nil
		for _, event := range decodeLines[lookup.Event](t, ask("history", "scope")) {
			if event.Kind == lookup.Removed {
				departures = append(departures, fmt.Sprintf("%s %s: %s", event.Item.Name, event.Reason, event.Detail))
			}
		}
		return len(departures) > 0 && strings.HasPrefix(departures[len(departures)-1], "scope-3")
	})
	explained := regexp.MustCompile(`^(scope-2 expired: .*rack.* silent.*\n)+scope-1 cancelled: .+\nscope-3 cancelled: exited with status 3$`)
	if history := strings.Join(departures, "\n"); !explained.MatchString(history) {
		t.Errorf("the departures are:\n%s", history)
	}
}
