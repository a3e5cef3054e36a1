//go:build lab

package host_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestLabAFullDiskShowsAndTheRegistrarCarriesOn(t *testing.T) {
	t.Parallel()
	proc.Build(t, "cmd/djinn")
	lab.OnSmallDisk(t, "4m", fillDisk)
}

func fillDisk(t *testing.T, mount string) {
	c := newLabCluster(t)
	serve := func() {
		c.serve("a", "--state", mount)
		c.servers["a"].Stderr.Await("serving HTTP")
	}
	get := func(path string) string {
		return c.Host("a").Run("curl", "-s", "-w", " status %{http_code}", "http://127.0.0.1:7161"+path)
	}
	wantHealth := func(ready, available, doctorStatus int, diagnosis string) {
		t.Helper()
		proc.Eventually(t, fmt.Sprint("/readyz to give ", ready), func() bool { return strings.HasSuffix(get("/readyz"), fmt.Sprint(ready)) })
		wantText(t, get("/healthz"), "status 200")
		if metrics := get("/metrics"); !regexp.MustCompile(fmt.Sprintf(`djinn_store_available\{.*\} %d\n`, available)).MatchString(metrics) {
			t.Errorf("djinn_store_available is not %d in:\n%s", available, metrics)
		}
		doctor := c.Host("operator").Start(c.binary, "doctor", "--timeout", "1s")
		if status := doctor.Wait(); status != doctorStatus {
			t.Errorf("doctor exited with %d:\n%s", status, doctor.Stdout)
		}
		wantText(t, doctor.Stdout.String(), diagnosis)
	}
	ballast := filepath.Join(mount, "ballast")
	fill := func() { wantError(t, os.WriteFile(ballast, make([]byte, 4<<20), 0o600), "no space left") }

	serve()
	c.djinn("space", "write", "jobs", "Job", `{"n":1}`)
	fill() // Nothing writes to the store, so only a probe can tell.
	wantHealth(503, 0, 6, "no space left")
	c.djinn("backup", filepath.Join(t.TempDir(), "backup"))

	// A kill has left a segment that was only begun. The next start needs another, and so cannot write at all.
	c.servers["a"].Kill()
	must(t, os.WriteFile(filepath.Join(mount, "group-public/store/log/00000000000000000001-000000ff00000000.wal"), nil, 0o600))
	fill()
	serve()
	c.Host("b").Start(c.binary, "register", "lamp")
	proc.Eventually(t, "an item to be found", func() bool { return c.try("find", "lamp") })
	wantHealth(503, 0, 6, "make room")

	must(t, os.Remove(ballast))
	wantHealth(200, 1, 0, "takes writes")
	wantText(t, c.djinn("space", "take", "jobs"), "1")

	// A server whose store has yet to be made starts too.
	c.servers["a"].Kill()
	must(t, os.RemoveAll(filepath.Join(mount, "group-public")))
	fill()
	serve()
	wantHealth(503, 0, 6, "no space left")
	must(t, os.Remove(ballast))
	c.djinn("space", "write", "jobs", "Job", `{"n":2}`)
}
