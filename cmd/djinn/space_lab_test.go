//go:build lab

package main

import (
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestLabAThousandJobsSurviveRandomKills(t *testing.T) {
	const jobs, workers, jobsBetweenKills, mostServerKills = 1000, 4, 50, 5
	sh := newShell(t)
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))

	serve := func() *proc.Process { return sh.start("serve") }
	work := func(flags ...string) *proc.Process {
		args := append([]string{"space", "work", "farm", "Job", "--results", "Result", "--lease", "1s"}, flags...)
		return sh.start(append(args, "--", "sh", "-c", `printf . >>runs; exec cat`)...)
	}
	runs := func() int {
		marks, _ := os.ReadFile(sh.path("runs"))
		return len(marks)
	}
	server := serve()
	sh.ended(sh.feed(numberedLines(jobs), "space", "write", "farm", "Job"), statusDone, "")
	var running []*proc.Process
	for range workers {
		running = append(running, work())
	}

	// Kills follow the progress, so that each lands in the thick of the work on any machine.
	serverKills, workerKills := 0, 0
	for next := 1 + random.IntN(jobsBetweenKills); next < jobs-jobsBetweenKills; next = runs() + 1 + random.IntN(2*jobsBetweenKills) {
		proc.Eventually(t, "more jobs to run", func() bool { return runs() >= next })
		if serverKills == 0 || workerKills > 0 && serverKills < mostServerKills && random.IntN(3) == 0 {
			server.Kill()
			server, serverKills = serve(), serverKills+1
			continue
		}
		victim := random.IntN(workers)
		running[victim].Kill()
		running[victim], workerKills = work(), workerKills+1
	}
	sh.ended(work("--until-empty"), statusDone, "")
	for _, worker := range running {
		if status := worker.Stop(); status != statusDone {
			t.Errorf("a worker ended with status %d", status)
		}
	}
	server.Kill()
	serve()
	t.Logf("%d kills of the server and %d of workers; the command ran %d times", serverKills, workerKills, runs())

	var got, want []int
	for i, result := range decodeLines[struct{ Fields struct{ N int } }](t, sh.run("space", "read", "farm", "Result", "--all", "--json")) {
		got, want = append(got, result.Fields.N), append(want, i+1)
	}
	if slices.Sort(got); len(got) != jobs || !slices.Equal(got, want) || workerKills == 0 {
		t.Errorf("there are %d results, want one for each of %d jobs: %v", len(got), jobs, got)
	}
	sh.prints(`\{"name":"farm","tuples":1000,"claimed":0,.*`, "space", "list", "--json")
}

func TestLabACutOffLockHolderStopsBeforeTheNextStarts(t *testing.T) {
	t.Parallel()
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	hub, first, second := l.Host("hub"), l.Host("first"), l.Host("second")
	log := t.TempDir() + "/log"
	hub.Start(binary, "serve")
	// The writer is a grandchild that ignores SIGTERM.
	holder := first.Start(binary, "lock", "scope", "--lease", "3s", "--", "sh", "-c",
		`trap '' TERM; for i in $(seq 3000); do echo first >>"$0"; sleep 0.01; done & echo held; wait`, log)
	holder.Stdout.Await("held")
	next := second.Start(binary, "lock", "scope", "--", "sh", "-c", `echo second >>"$0"; sleep 0.3`, log)
	time.Sleep(time.Second) // the holder works undisturbed for a while
	l.Partition(first)

	if lost, done := holder.Wait(), next.Wait(); lost != statusLost || done != statusDone {
		t.Errorf("the statuses are %d and %d", lost, done)
	}
	if text, _ := os.ReadFile(log); !strings.HasSuffix(string(text), "first\nsecond\n") {
		t.Errorf("the holders overlapped; the log ends %q", text[max(0, len(text)-60):])
	}
}
