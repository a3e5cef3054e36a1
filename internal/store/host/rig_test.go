package host_test

import (
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/space"
)

type Job struct{ N int }

// A rig is a site with servers on disk, and a node on the host "client".
type rig struct {
	*site.Site
	t       *testing.T
	servers map[string]*server.Server
	logs    map[string]*logBuffer
	node    *djinn.Node
	admin   admin.Store
	jobs    *space.Typed[Job]
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func run(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Site: site.New(t), t: t, servers: map[string]*server.Server{}, logs: map[string]*logBuffer{}}
		t.Cleanup(func() {
			for host, log := range r.logs {
				if t.Failed() {
					t.Logf("%s logged:\n%s", host, log)
				}
			}
		})
		r.node = r.Node("client")
		r.admin = admin.Store{Client: r.node.Client, Name: "default"}
		r.jobs = space.Of[Job](r.node.Space("jobs"))
		test(t, r)
	})
}

func joining(c *server.Config)  { c.Store.Join = true }
func inMemory(c *server.Config) { c.Memory = true }

func (r *rig) serve(host string, changes ...func(*server.Config)) {
	r.t.Helper()
	if r.logs[host] == nil {
		r.logs[host] = new(logBuffer)
	}
	setUp := func(c *server.Config) { c.Memory, c.Logger = false, slog.New(slog.NewTextHandler(r.logs[host], nil)) }
	r.servers[host] = r.Server(host, append([]func(*server.Config){setUp}, changes...)...)
}

// serveThree makes a store of the members "a", "b" and "c".
func (r *rig) serveThree() {
	r.t.Helper()
	r.serve("a")
	r.serve("b", joining)
	r.serve("c", joining)
	r.awaitRoles("leader", "follower", "follower")
}

func (r *rig) storeDir(host string) string {
	return filepath.Join(r.State(host), "group-public", "store")
}

func (r *rig) kill(host string) { r.Kill(host, r.servers[host]) }

func (r *rig) status() admin.Status {
	r.t.Helper()
	status, err := r.admin.Status(r.t.Context())
	must(r.t, err)
	return status
}

func (r *rig) leader() string {
	r.t.Helper()
	for _, m := range r.status().Members {
		if m.Role == admin.Leader {
			return m.Host
		}
	}
	r.t.Fatal("the store has no leader")
	return ""
}

// awaitRoles waits until the servers in reach have these roles, in any order.
func (r *rig) awaitRoles(want ...admin.Role) {
	r.t.Helper()
	slices.Sort(want)
	var status admin.Status
	var err error
	for range 150 {
		status, err = r.admin.Status(r.t.Context())
		var got []admin.Role
		for _, m := range status.Members {
			if m.Reachable && m.Behind == 0 {
				got = append(got, m.Role)
			}
		}
		if slices.Sort(got); slices.Equal(got, want) {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
	r.t.Fatalf("the roles never became %v: %+v, %v", want, status, err)
}

func (r *rig) write(numbers ...int) {
	r.t.Helper()
	for _, n := range numbers {
		must(r.t, r.jobs.Write(r.t.Context(), Job{n}))
	}
}

func (r *rig) wantJobs(want ...int) {
	r.t.Helper()
	var got []int
	for job, err := range r.jobs.Contents(r.t.Context()) {
		must(r.t, err)
		got = append(got, job.N)
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("the space holds %v, want %v", got, want)
	}
}

// token takes and releases a lock, and returns its fencing token.
func (r *rig) token() uint64 {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	lock, err := r.node.Lock(ctx, "token")
	must(r.t, err)
	must(r.t, lock.Unlock(ctx))
	return lock.Token()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}
