//go:build unix

package main

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

// registeredID waits for the next item that a "register --json" prints.
func registeredID(p *proc.Process) string { return p.Stdout.Await(`^\{"id":"([^"]+)"`)[1] }

func TestIDsAreStableAndHaveOneHolder(t *testing.T) {
	sh := newShell(t).with("DJINN_JSON=true")
	sh.serve("--memory")
	seen := map[string]bool{}
	for _, flags := range [][]string{{}, {"--port", "1"}, {"--port", "2"}, {"--advertise", "192.0.2.1:3"}, {"--name", "a", "--port", "1"}} {
		args := append([]string{"register", "printer"}, flags...)
		first := sh.start(args...)
		id := registeredID(first)
		sh.fails(statusUsage, "--name", args...)
		first.Kill()
		if again := registeredID(sh.start(args...)); again != id || seen[id] {
			t.Errorf("%q gave %s and then %s; others have %v", flags, id, again, seen)
		}
		seen[id] = true
	}
}

func TestAKilledHoldersItemExpires(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	watch := sh.start("watch", "printer")
	holder := sh.start("register", "printer", "--name", "hp-3", "--lease", "1s")
	watch.Stdout.Await(`added +printer +hp-3`)
	holder.Kill()
	watch.Stdout.Await(`removed +printer +hp-3 .*\(expired\)`)
}

func TestADetachedItemLastsUntilItsOwnerRemovesIt(t *testing.T) {
	sh := newShell(t)
	server := sh.serve()
	owner, stranger := sh.with("DJINN_STATE=owner"), sh.with("DJINN_STATE=stranger")
	id := registeredID(owner.start("register", "scope", "--advertise", "192.0.2.9:5025", "--detach", "--json"))
	server.Kill()
	sh.serve()
	sh.prints(`192\.0\.2\.9:5025`, "find", "scope", "--addr")

	stranger.fails(statusDenied, "", "deregister", id)
	owner.prints("", "deregister", id)
	owner.fails(statusNoMatch, "", "deregister", id)

	id = registeredID(owner.start("register", "scope", "--detach", "--json"))
	sh.prints("", "deregister", id) // with the server's state directory
	sh.fails(statusNoMatch, "", "find", "scope")
}

func TestChecksDecideWhetherAServiceIsRegistered(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	var ready atomic.Bool
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !ready.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer web.Close()
	at, _ := url.Parse(web.URL)

	watch := sh.start("watch", "web")
	byURL := sh.start("register", "web", "--name", "by-url", "--check", web.URL, "--check-every", "20ms")
	sh.start("register", "web", "--name", "by-port", "--port", at.Port(), "--check", "tcp", "--check-every", "20ms")
	watch.Stdout.Await("added +web +by-port")
	byURL.Stderr.Await("fails its check.*503")
	sh.fails(statusNoMatch, "", "find", "name=by-url")

	ready.Store(true)
	id := watch.Stdout.Await(`added +web +by-url +(\S+)`)[1]
	ready.Store(false)
	watch.Stdout.Await("removed +web +by-url")
	ready.Store(true)
	watch.Stdout.Await("added +web +by-url +" + id)
	web.Close()
	watch.Stdout.Await("removed +web +by-port")
}

func TestAChildGetsOurInputAndSignalsAndGivesItsStatus(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	p := sh.feed("hello\n", "register", "job", "--", "sh", "-c",
		`read word; "$DJINN" find job --wait 20s >/dev/null && echo "$word $0"; exit 42`, "$(not run)")
	p.Stdout.Await(`^hello \$\(not run\)$`)
	sh.ended(p, 42, "^$")
	sh.fails(statusNoMatch, "", "find", "job")

	p = sh.start("register", "job", "--", "sh", "-c", `trap 'exit 7' TERM; echo ready; while :; do sleep 1; done`)
	p.Stdout.Await("^ready$")
	p.Signal(syscall.SIGTERM)
	sh.ended(p, 7, "")
}
