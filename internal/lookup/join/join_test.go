package join

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/statedir"
	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A registrar notes what it is asked, and grants it unless it has a refusal.
type registrar struct {
	grantor *leasing.Grantor[struct{}]

	mu      sync.Mutex
	refusal catalog.Grant
	stamps  []catalog.Stamp
	lease   leasing.ID
	ended   error
}

func (r *registrar) register(_ context.Context, requests []catalog.Registration) (grants []catalog.Grant, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, request := range requests {
		record, err := catalog.Decode(request.Record)
		if err != nil {
			return nil, err
		}
		r.stamps = append(r.stamps, record.Stamp)
		grant := r.refusal
		if grant.Err() == nil || grant.Counter != 0 && grant.Counter < record.Stamp.Counter {
			grant = catalog.Grant{Lease: must(r.grantor.Grant(struct{}{}, request.Term))}
			r.lease = grant.Lease.ID
		}
		grants = append(grants, grant)
	}
	return grants, nil
}

// refuse sets the refusal. With a winner, it spares records whose counter is higher.
func (r *registrar) refuse(err error, winner uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.refusal = (catalog.Grant{}); err != nil {
		r.refusal = catalog.Refusal(err)
		r.refusal.Counter = winner
	}
}

// seen returns what has happened once all is quiet.
func (r *registrar) seen() (stamps []catalog.Stamp, lease leasing.ID, ended error) {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stamps, r.lease, r.ended
}

// joined runs test with a Joiner that has two registrars in reach.
func joined(t *testing.T, test func(t *testing.T, j *Joiner, a, b *registrar)) {
	joinedWithLatency(t, 0, test)
}

func joinedWithLatency(t *testing.T, oneWay time.Duration, test func(t *testing.T, j *Joiner, a, b *registrar)) {
	synctest.Test(t, func(t *testing.T) {
		lan := memnet.New()
		ctx, quiet := lan.Host("host").Context(t.Context()), slog.New(slog.DiscardHandler)
		var registrars [2]registrar
		var locators []string
		for i := range registrars {
			r, addr := &registrars[i], fmt.Sprint(":", 7000+i)
			r.grantor = leasing.NewGrantor(leasing.GrantorConfig[struct{}]{OnEnd: func(_ struct{}, cause error) {
				r.mu.Lock()
				defer r.mu.Unlock()
				r.ended = cause
			}})
			defer r.grantor.Close()
			server := remote.NewServer(ctx, remote.ServerConfig{Logger: quiet})
			defer server.Close()
			server.Handle(catalog.Service, r.grantor.Methods(""), remote.Methods{catalog.MethodRegister: remote.Func(r.register).Inline()})
			server.Serve(must(network.From(ctx).Listen(ctx, addr)))
			defer must(discovery.Announce(ctx, server, discovery.AnnouncerConfig{ID: uuid.New(), NoMulticast: true})).Close()
			locators = append(locators, "host"+addr)
		}
		ctx = lan.Host("holder").Context(t.Context())
		finder := must(discovery.NewFinder(ctx, discovery.Config{Locators: locators}))
		defer finder.Close()
		if found := must(finder.Await(ctx)); len(found) != len(registrars) {
			t.Fatalf("found %v", found)
		}
		lan.SetLatency(oneWay)
		j := New(ctx, finder, Options{Logger: quiet})
		defer j.Close()
		test(t, j, &registrars[0], &registrars[1])
	})
}

func named(name string) catalog.Item {
	return catalog.Item{ID: uuid.UUID{1}, Types: []string{"lamp"}, Name: name}
}

// add holds a new item, or with a counter a copy.
func add(j *Joiner, counter uint64) *Registration {
	record := catalog.Record{Item: named("desk"), Stamp: catalog.Stamp{Counter: counter}}
	return must(j.Add(Config{Record: record, Owner: statedir.Ephemeral(), Term: 3 * time.Second}))
}

func want(t *testing.T, what string, got, wanted error) {
	t.Helper()
	if !errors.Is(got, wanted) {
		t.Fatalf("%s: got %v, want %v", what, got, wanted)
	}
}

func TestEveryRegistrarGetsEachChangeOnce(t *testing.T) {
	joined(t, func(t *testing.T, j *Joiner, a, b *registrar) {
		held := add(j, 0)
		want(t, "flush", held.Flush(t.Context()), nil)
		for range 2 {
			want(t, "change", errors.Join(held.Set(named("floor")), held.Flush(t.Context())), nil)
		}
		for _, r := range []*registrar{a, b} {
			if got, _, _ := r.seen(); len(got) != 2 || !got[0].SameIncarnation(got[1]) || got[1].Version != 1 {
				t.Errorf("got the stamps %v", got)
			}
		}
	})
}

func TestALeaseIsRenewedAndReplacedWhenLost(t *testing.T) {
	joined(t, func(t *testing.T, j *Joiner, a, _ *registrar) {
		add(j, 0)
		time.Sleep(time.Minute)
		stamps, lease, ended := a.seen()
		if len(stamps) != 1 || ended != nil {
			t.Fatalf("after a minute: %d registrations, and the lease ended with %v", len(stamps), ended)
		}
		a.grantor.Revoke(lease)
		time.Sleep(2 * time.Second)
		if stamps, _, _ = a.seen(); len(stamps) != 2 || stamps[0] != stamps[1] {
			t.Errorf("after the loss: got the stamps %v", stamps)
		}
	})
}

func TestOnlyANewHolderRaisesItsCounter(t *testing.T) {
	const winner = 1 << 60
	joined(t, func(t *testing.T, j *Joiner, a, b *registrar) {
		a.refuse(catalog.ErrSuperseded, winner)
		held := add(j, 0)
		want(t, "a new holder", held.Flush(t.Context()), nil)
		if got, _, _ := b.seen(); got[len(got)-1].Counter != winner+1 {
			t.Fatalf("the other registrar got the stamps %v", got)
		}
		a.refuse(catalog.ErrSuperseded, winner+5)
		want(t, "change", held.Set(named("floor")), nil)
		want(t, "a running holder", held.Flush(t.Context()), catalog.ErrSuperseded)
		want(t, "a copy", add(j, 7).Flush(t.Context()), catalog.ErrSuperseded)
	})
}

func TestWhichRefusalsEndARegistration(t *testing.T) {
	for _, c := range []struct {
		name               string
		counter            uint64
		a, b, flush, ended error
	}{
		{name: "one denies", a: remote.ErrDenied},
		{"all deny", 0, remote.ErrDenied, remote.ErrDenied, remote.ErrDenied, remote.ErrDenied},
		{"all deny a copy", 7, remote.ErrDenied, remote.ErrDenied, remote.ErrDenied, nil},
		{"all are full", 0, remote.ErrLimit, remote.ErrLimit, remote.ErrLimit, nil},
		{"one has deregistered it", 0, catalog.ErrDeregistered, nil, catalog.ErrDeregistered, catalog.ErrDeregistered},
	} {
		t.Run(c.name, func(t *testing.T) {
			joined(t, func(t *testing.T, j *Joiner, a, b *registrar) {
				a.refuse(c.a, 0)
				b.refuse(c.b, 0)
				held := add(j, c.counter)
				want(t, "flush", held.Flush(t.Context()), c.flush)
				want(t, "end", held.Err(), c.ended)
				a.refuse(nil, 0)
				time.Sleep(retryPause)
				if _, lease, _ := a.seen(); (lease != leasing.ID{}) != (c.ended == nil) {
					t.Errorf("once the refusal had passed, the lease was %x", lease)
				}
			})
		})
	}
}

func TestRegistrarsLearnWhyAnItemWent(t *testing.T) {
	joined(t, func(t *testing.T, j *Joiner, a, _ *registrar) {
		for _, c := range []struct {
			end   func(*Registration)
			cause error
		}{
			{(*Registration).Withdraw, leasing.ErrCancelled},
			{(*Registration).Expire, leasing.ErrExpired},
			{(*Registration).Drop, leasing.ErrCancelled},
		} {
			held := add(j, 0)
			want(t, "flush", held.Flush(t.Context()), nil)
			c.end(held)
			time.Sleep(200 * time.Millisecond)
			_, _, ended := a.seen()
			want(t, "the lease's end", ended, c.cause)
		}
	})
}
