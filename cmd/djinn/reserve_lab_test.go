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

	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/lookup"
)

// measuring notes each moment of its work in the file $0, for as long as it must and then a little more.
// It ignores SIGTERM, so that it goes on to the last moment that it is allowed.
const measuring = `trap '' TERM; use() { echo "$DJINN_NAME $DJINN_FENCE $1" >>"$0"; sleep 0.05; }
use $1; echo held; until test -e "$0.finish"; do use $1; done; use $1; use $1`

// checkTurns reads the notes of jobs numbered from 0, which joined the line in that order.
// On each scope the token must never fall or be shared, and each job must get its first turn in order.
func checkTurns(notes string, jobs int) error {
	type turn struct {
		token uint64
		job   int
	}
	latest, firstTokens := map[string]turn{}, make([]uint64, jobs)
	for line := range strings.Lines(notes) {
		var scope string
		var now turn
		if _, err := fmt.Sscan(line, &scope, &now.token, &now.job); err != nil {
			return fmt.Errorf("the note %q: %w", line, err)
		}
		if last := latest[scope]; now != last && now.token <= last.token {
			return fmt.Errorf("%s had two holders: %+v worked on it after %+v began", scope, now, last)
		}
		if latest[scope] = now; firstTokens[now.job] == 0 {
			firstTokens[now.job] = now.token
		}
	}
	if job := slices.Index(firstTokens, 0); job >= 0 {
		return fmt.Errorf("job %d starved", job)
	}
	if !slices.IsSorted(firstTokens) {
		return fmt.Errorf("a job was overtaken: their first tokens are %v", firstTokens)
	}
	return nil
}

func TestLabTheCheckOfTurnsCanFail(t *testing.T) {
	for notes, want := range map[string]string{
		"a 1 0,b 2 1,a 1 0,a 3 0": "<nil>",
		"a 1 0,a 2 1,a 1 0":       "two holders",
		"a 1 0,a 1 1":             "two holders",
		"a 1 0,a 2 0":             "job 1 starved",
		"a 1 1,a 2 0":             "overtaken",
	} {
		if got := fmt.Sprint(checkTurns(strings.ReplaceAll(notes, ",", "\n"), 2)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", notes, got, want)
		}
	}
}

func TestLabTenJobsShareThreeScopes(t *testing.T) {
	t.Parallel()
	// Only what is meant to run out has the short lease, so that a busy machine ends nothing else.
	const jobCount, shortLease, longLease = 10, "5s", "5m"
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
	scope2 := decodeLines[lookup.Item](t, ask("find", "scope", "name=scope-2"))[0]

	jobs := make([]*proc.Process, jobCount)
	start := func(job int, host *lab.Host, lease string) {
		jobs[job] = host.Start(binary, "reserve", "scope", "bw>=500", "--as", fmt.Sprint("job-", job), "--lease", lease, "--grace", "200ms",
			"--", "sh", "-c", measuring, notes, fmt.Sprint(job))
	}
	for job := range jobs {
		switch job {
		case 0:
			start(job, laptop, shortLease)
		case 2, 3:
			start(job, ci, shortLease)
		default:
			start(job, ci, longLease)
		}
		if job < len(scopes) {
			jobs[job].Stdout.Await("held")
		} else {
			jobs[job].Stderr.Await(fmt.Sprintf("number %d in line", job+1-len(scopes)))
		}
	}

	// One holder is cut off, one loses its scope, and one is killed.
	l.Partition(laptop)
	scopes[1].Kill()
	jobs[2].Kill()
	if cutOff, bereft := jobs[0].Wait(), jobs[1].Wait(); cutOff != statusLost || bereft != statusLost {
		t.Fatalf("the statuses are %d and %d", cutOff, bereft)
	}
	jobs[1].Stderr.Await(`scope-2 has gone \(expired`)
	jobs[3].Stdout.Await("held")
	jobs[4].Stdout.Await("held")

	// The scope comes back under a lock, since a waiter that took over a second to hear of it would be passed over.
	repair := ci.Start(binary, "lock", "device:"+scope2.ID.String(), "--as", "repair", "--lease", longLease, "--", "sh", "-c", "echo held; exec sleep 300")
	repair.Stdout.Await("held")
	scopes[1] = plugIn(2, longLease)
	for _, job := range jobs[5:] {
		job.Stderr.Await("scope-2 is held by repair")
	}
	repair.Stop()
	jobs[5].Stdout.Await("held")
	servers[leaderAmong(3)].Kill()
	jobs[3].Kill()
	leaderAmong(2)

	// The four that were ended try again, as CI would. The others must not notice the election.
	for job := range 4 {
		start(job, ci, longLease)
	}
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
	if err = cmp.Or(err, checkTurns(string(text), jobCount)); err != nil {
		t.Error(err)
	}

	scopes[0].Stop()
	write(notes + ".off")
	scopes[2].Wait()
	var departures []string
	proc.Eventually(t, "three departures in the history", func() bool {
		departures = nil
		for _, event := range decodeLines[lookup.Event](t, ask("history", "scope")) {
			if event.Kind == lookup.Removed {
				departures = append(departures, fmt.Sprintf("%s %s: %s", event.Item.Name, event.Reason, event.Detail))
			}
		}
		return len(departures) >= 3
	})
	explained := regexp.MustCompile(`^scope-2 expired: .*rack.* silent.*\nscope-1 cancelled: .+\nscope-3 cancelled: exited with status 3$`)
	if history := strings.Join(departures, "\n"); !explained.MatchString(history) {
		t.Errorf("the departures are:\n%s", history)
	}
}
