//go:build promises

package promises

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

const withToken = "--http-token-file http.token"

// The release writes each kind of record twice: before its last snapshot, and
// after. Then it is killed, and the tree's server starts in its place.
func TestStoredData(t *testing.T) {
	eachRelease(t, func(t *testing.T, release proc.Release) {
		s := newSite(t, release.Build, release.Build)
		s.run("key new -o site.key")
		s.env = append(s.env, "DJINN_KEY_FILE="+s.path("site.key"))
		s.token = field(t, s.run("token new --json"), "token")
		s.writeFile("http.token", s.token)
		s.serve(withToken)
		node := s.join(djinn.KeyFile(s.path("site.key")))

		s.startDevice("thermostat")
		early := s.writeRecords(node, "snapshot")
		s.server.Stop() // which rewrites the registrar's journal
		s.serve(withToken)
		snapshot := s.forceSnapshot()
		late := s.writeRecords(node, "tail")
		s.run("backup store.djinn")
		sets := []*records{early, late}
		before := s.readAll(sets)
		s.server.Kill()
		if now := s.snapshots(); !slices.Contains(now, snapshot) {
			t.Fatalf("the log's tail went into a snapshot: %s", now)
		}

		s.servers, s.clients = proc.Build, proc.Build
		s.serve(withToken)
		stored := comparison{exact: true, running: []string{"remaining"}, free: []string{"waiters"}}
		stored.checkAnswers(t, before, s.readAll(sets))
		for _, r := range sets {
			s.useRecords(node, r)
		}

		// A restore ends claims, locks and undecided transactions, so the release's own restore is the measure.
		restored := func(v version) []answer {
			fresh := newSite(t, v, v)
			fresh.serve("")
			fresh.run("restore " + s.path("store.djinn"))
			fresh.answers = nil
			for _, r := range sets {
				fresh.readStore(r)
				fresh.run("mailbox read --all "+r.name, `"who":"ann"`, `"copies"`, `"LookupEvent"`)
				fresh.run("txn resolve " + r.prepared + " commit")
				fresh.run("space take --all "+r.name, `"Prepared"`)
			}
			return fresh.answers
		}
		// A mailbox reconnects to lookup in its own time.
		stored.free = append(stored.free, "active")
		stored.checkAnswers(t, restored(release.Build), restored(proc.Build))
	})
}

// records is one of each kind of record. Its name is that of its space, mailbox, lock and service type.
type records struct {
	name                    string
	item                    string
	claim, lock, tupleLease string
	waiter                  *proc.Process
	active, decided         *txn.Txn
	prepared                string
}

// The tuples that transactions write and take.
type (
	Active   struct{ N int }
	Taken    struct{ N int }
	Shared   struct{ N int }
	Prepared struct{ N int }
)

func (r *records) register() string {
	return "register " + r.name + " --name bench --advertise 127.0.0.1:5025 --detach Location.room=201 ppm:=30"
}

func (s *site) writeRecords(node *djinn.Node, name string) *records {
	r, inSpace := &records{name: name}, "/v1/spaces/"+name
	r.item = field(s.t, s.run(r.register()), "id")
	s.run("register " + name + " --name leased --advertise 127.0.0.1:5026 --detach --lease 1h")
	s.run("deregister " + field(s.t, s.run("register "+name+" --name gone --advertise 127.0.0.1:5027 --detach"), "id"))
	s.request("POST /v1/services", `{"types":["`+name+`"],"name":"over-http"}`)

	s.run("mailbox create --lease 1h --capacity 50 " + name)
	s.run("mailbox send " + name + ` Open {"who":"ann"}`)
	s.run("mailbox subscribe " + name + " copies space " + name + " Job n=1")
	s.run("mailbox subscribe " + name + " items lookup " + name + " name=bench")
	s.run("mailbox create " + name + "-readings")
	s.run("mailbox subscribe " + name + "-readings wall events Readings thermostat")

	s.run("space write " + name + " Values " + everyValue)
	s.request("POST "+inSpace+"/tuples", "["+job(1)+","+job(2)+","+job(3)+`,{"type":"Taken","fields":{"n":1}}]`)
	leased := s.request("POST "+inSpace+"/tuples?lease=1h", job(4))
	r.tupleLease = idsAndDigits.FindString(leased)
	s.request("POST "+inSpace+"/take?where=n=3", "")
	s.request("POST "+inSpace+"/claims/"+s.lease("POST "+inSpace+"/claims?where=n=2")+"/fail", "")
	r.claim = s.lease("POST " + inSpace + "/claims?where=n=2&lease=1h")
	s.request("PUT "+inSpace+"/registers/mode", `"fast"`)
	s.request("DELETE /v1/leases/"+s.lease("POST /v1/locks/"+name), "")
	r.lock = s.lease("POST /v1/locks/" + name + "?lease=10m&as=baker")
	s.request("PUT /v1/leases/"+r.lock+"?lease=1h", "")

	// One session is cut off, and another waits through the upgrade.
	cutOff := s.start("space watch " + name)
	cutOff.Stderr.Await(".")
	cutOff.Kill()
	r.waiter = s.start("space take " + name + "-waited Job --wait forever")
	s.await("space list", name+"-waited")
	s.writeTransactions(node, r)
	proc.Eventually(s.t, "the mailbox to hear from lookup", func() bool {
		info, err := node.Mailbox(name).Info(s.t.Context())
		return err == nil && info.Messages == 3
	})
	return r
}

// A stubborn participant never confirms a commit. If it hangs, it never votes.
type stubborn struct{ hangs bool }

func (p stubborn) Prepare(ctx context.Context, _ txn.Ref) (txn.State, error) {
	if p.hangs {
		<-ctx.Done()
	}
	return txn.Prepared, ctx.Err()
}
func (stubborn) Commit(context.Context, txn.Ref) error { return errors.New("not yet") }
func (stubborn) Abort(context.Context, txn.Ref) error  { return nil }

// writeTransactions leaves one in each state. No command holds one open, so the library drives them.
func (s *site) writeTransactions(node *djinn.Node, r *records) {
	t, ctx, here := s.t, s.t.Context(), node.Space(r.name)
	other := s.start("serve --memory --http off --listen 127.0.0.1:0 --store other-" + r.name)
	other.Stderr.Await("msg=serving ")
	elsewhere := node.Store("other-" + r.name)
	begin := func(manager *txn.Manager, participants ...stubborn) *txn.Txn {
		tx, err := manager.Begin(ctx, txn.Lease(time.Hour))
		check(t, err)
		for _, p := range participants {
			item := lookup.Item{Types: []string{"participant"}, Name: tx.Ref().ID.String()}
			service, err := node.Register(ctx, item, djinn.Handler(txn.Methods(p)))
			check(t, err)
			check(t, tx.Join(ctx, service.ID(), 1))
		}
		return tx
	}

	for _, manager := range []*txn.Manager{node.Transactions(), elsewhere.Transactions()} {
		check(t, manager.Transact(ctx, func(ctx context.Context, tx *txn.Txn) error {
			return errors.Join(space.Of[Shared](here).In(tx).Write(ctx, Shared{1}),
				space.Of[Shared](elsewhere.Space(r.name)).In(tx).Write(ctx, Shared{2}))
		}))
	}

	r.active = begin(node.Transactions())
	_, takeErr := space.Of[Taken](here).In(r.active).Take(ctx, tuple.Template{})
	_, readErr := space.Of[Shared](here).In(r.active).Read(ctx, tuple.Template{})
	check(t, errors.Join(takeErr, readErr, space.Of[Active](here).In(r.active).Write(ctx, Active{1})))

	r.decided = begin(node.Transactions(), stubborn{})
	check(t, r.decided.Commit(ctx))

	// This one's manager dies during the vote.
	inDoubt := begin(elsewhere.Transactions(), stubborn{hangs: true})
	r.prepared = inDoubt.Ref().ID.String()
	check(t, space.Of[Prepared](here).In(inDoubt).Write(ctx, Prepared{1}))
	voting, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- inDoubt.Commit(voting) }()
	proc.Eventually(t, "the store's vote", func() bool {
		list, _ := node.Transactions().List(ctx)
		return slices.ContainsFunc(list, func(i txn.Info) bool { return i.Ref == inDoubt.Ref() && i.State == txn.Prepared })
	})
	other.Kill()
	cancel()
	<-ended
}

func (s *site) snapshots() []string {
	paths, err := filepath.Glob(s.path("server/group-*/store/snapshots/*[0-9]/state.bin"))
	check(s.t, err)
	return paths
}

// forceSnapshot grows the log past the 8 MiB at which a snapshot replaces it, and returns the snapshot's path.
func (s *site) forceSnapshot() (path string) {
	first := s.snapshots()
	for range 18 {
		s.request("POST /v1/spaces/padding/tuples", fmt.Sprintf(`{"type":"Pad","fields":{"text":%q}}`, strings.Repeat("x", 500_000)))
		s.request("DELETE /v1/spaces/padding", "")
	}
	proc.Eventually(s.t, "a snapshot", func() bool {
		now := s.snapshots()
		path = strings.Join(now, "")
		return len(now) == 1 && !slices.Equal(now, first)
	})
	snapshot, err := os.ReadFile(path)
	check(s.t, err)
	for _, word := range []string{"session", "claim", "lock", "transaction", "mailbox", "failures", "participants", "seen", "fast"} {
		if !strings.Contains(string(snapshot), word) {
			s.t.Fatalf("the snapshot has no %q", word)
		}
	}
	return path
}

// readAll returns what the server shows of the records, and changes nothing.
func (s *site) readAll(sets []*records) []answer {
	proc.Eventually(s.t, "the subscriptions to start", func() bool { return !strings.Contains(s.run("mailbox list"), `"active":false`) })
	s.answers = nil
	s.run("registrars --locator "+s.addr, s.addr)
	s.run("cluster status", `"epoch"`)
	s.run("txn list", `"active"`, `"committed"`, `"prepared"`)
	s.request("GET /v1/transactions", "", `"prepared"`)
	for _, r := range sets {
		s.run("find "+r.name, "bench", "leased", "over-http")
		s.request("GET /v1/locks/"+r.name, "", "baker")
		s.readStore(r)
	}
	return s.answers
}

func (s *site) readStore(r *records) {
	s.run("space read --all "+r.name, everyValue, job(1), job(4), `"Shared"`)
	s.request("GET /v1/spaces/"+r.name+"/registers/mode", "", `"fast"`)
	s.request("GET /v1/mailboxes/"+r.name, "", `"copies"`, `"items"`)
}

// useRecords checks what shows only when the records are used.
func (s *site) useRecords(node *djinn.Node, r *records) {
	ctx, inSpace := s.t.Context(), "/v1/spaces/"+r.name
	s.run(r.register(), r.item) // The identity gives the same ID, and still owns the item.

	s.request("POST "+inSpace+"-waited/tuples", job(9))
	r.waiter.Stdout.Await(`"n":9`)
	s.request("POST "+inSpace+"/claims/"+r.claim+"/fail", "")
	s.lease("POST "+inSpace+"/claims?where=n=2", `"attempt":3`)
	s.request("DELETE /v1/leases/"+r.tupleLease, "")
	s.wantStatus("space read "+r.name+" Job n=4", noMatch)
	s.wantStatus("lock --wait 0 "+r.name+" -- true", noMatch)
	s.request("DELETE /v1/leases/"+r.lock, "")
	s.run("lock --wait 0 " + r.name + " -- true")

	s.run("space write " + r.name + ` Job {"n":1,"again":true}`)
	s.run("mailbox read --all "+r.name, `"who":"ann"`, `"LookupEvent"`, `"again":true`)
	s.checkReadingsResume(r.name + "-readings")

	s.run("space take "+r.name+" Shared", "Shared")
	s.wantStatus("space take "+r.name+" Shared", noMatch) // The other has a read lock.
	check(s.t, r.active.Commit(ctx))
	s.run("space take "+r.name+" Active", "Active")
	s.wantStatus("space read "+r.name+" Taken", noMatch)
	if state, err := r.decided.State(ctx); state != txn.Committed {
		s.t.Errorf("a committed transaction is %q: %v", state, err)
	}
	s.run("txn resolve " + r.prepared + " commit")
	s.run("space take "+r.name+" Prepared", "Prepared")
	s.run("deregister " + r.item)
}

// checkReadingsResume wants a service's events from before the upgrade and after, each once.
func (s *site) checkReadingsResume(mailbox string) {
	messages := s.run("mailbox read --all "+mailbox) + s.run("mailbox read --wait 20s "+mailbox)
	var previous int
	for message := range strings.Lines(messages) {
		seq, err := strconv.Atoi(field(s.t, message, "fields.seq"))
		if err != nil || previous != 0 && seq != previous+1 {
			s.t.Fatalf("after event %d, mailbox %s has %s", previous, mailbox, message)
		}
		previous = seq
	}
}
