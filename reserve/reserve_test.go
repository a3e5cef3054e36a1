package reserve_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/reserve"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

var anyScope = lookup.Type("scope")

// A bench is a site with a server on disk at "hub".
type bench struct {
	*site.Site
	t   *testing.T
	hub *server.Server
}

func onBench(t *testing.T, test func(*testing.T, *bench)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		test(t, &bench{s, t, s.Server("hub", site.OnDisk)})
	})
}

func (b *bench) check(err error, kinds ...error) {
	b.t.Helper()
	if err != nil && kinds == nil {
		b.t.Fatal(err)
	}
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			b.t.Fatalf("got the error %v, want %v", err, kind)
		}
	}
}

// plugIn registers a device from a host of its name. Its type is its name up to the dash.
func (b *bench) plugIn(name string, bw int) *lookup.Registration {
	b.t.Helper()
	kind, _, _ := strings.Cut(name, "-")
	r, err := b.Node(name).Register(b.t.Context(), lookup.Item{
		Types: []string{kind}, Name: name, Attributes: []tuple.Tuple{tuple.Must("Attr", tuple.Fields{"bw": bw})},
	})
	b.check(err)
	b.check(r.Wait(b.t.Context()))
	return r
}

// A job reserves from a host of its name.
type job struct {
	*reserve.Reservation
	b     *bench
	node  *djinn.Node
	done  chan error
	place chan space.Place
}

func (b *bench) start(name string, devices ...lookup.Template) *job {
	j := &job{b: b, node: b.Node(name), done: make(chan error, 1), place: make(chan space.Place, 100)}
	go func() {
		var err error
		j.Reservation, err = reserve.Acquire(b.t.Context(), j.node, reserve.Request{Devices: devices, As: "ci", OnWait: func(p space.Place) { j.place <- p }})
		j.done <- err
	}()
	time.Sleep(2 * time.Second)
	return j
}

func (j *job) gets(within time.Duration, names ...string) *job {
	j.b.t.Helper()
	select {
	case err := <-j.done:
		j.b.check(err)
	case <-time.After(within):
		j.b.t.Fatalf("%v was not granted within %v", names, within)
	}
	for i, item := range j.Items {
		if len(j.Items) != len(names) || item.Name != names[i] {
			j.b.t.Fatalf("got %v, want %v", j.Items, names)
		}
	}
	return j
}

func (j *job) waitsAt(number int, reason string) *job {
	j.b.t.Helper()
	var last space.Place
	for len(j.place) > 0 {
		last = <-j.place
	}
	if len(j.done) > 0 || last.Number != number || !strings.Contains(last.Reason, reason) {
		j.b.t.Fatalf("done is %v and the place %+v, want %d and %q", len(j.done) > 0, last, number, reason)
	}
	return j
}

func TestWaitersAreServedInOrderAndLaterDevicesCount(t *testing.T) {
	onBench(t, func(t *testing.T, b *bench) {
		fast := anyScope.Where("bw>=500")
		first := b.start("first", fast).waitsAt(1, "nothing matches scope bw>=500")
		b.plugIn("scope-slow", 100)
		b.plugIn("scope-1", 500)
		first.gets(time.Second, "scope-1")
		second := b.start("second", fast).waitsAt(1, "scope-1 is held by ci on first")
		third := b.start("third", fast).waitsAt(2, "scope-1")
		b.start("modest", anyScope).gets(time.Second, "scope-slow")

		rows, err := first.node.Store().Locks(t.Context(), "")
		b.check(err)
		if last := rows[len(rows)-1]; len(rows) != 4 || last.Host != "third" || last.Place != 2 || last.Wants[0] != "scope bw>=500" ||
			time.Since(last.Since).Round(time.Second) != 4*time.Second {
			t.Errorf("the list is %+v", rows)
		}
		b.check(first.Release(t.Context()))
		if second.gets(time.Second, "scope-1").Token() <= first.Token() {
			t.Error("the token did not rise")
		}
		b.Host("second").Crash()
		third.gets(leasing.DefaultTerm+100*time.Millisecond, "scope-1")
	})
}

func TestADeviceThatAppearsGoesToTheFirstInLine(t *testing.T) {
	onBench(t, func(t *testing.T, b *bench) {
		first, second := b.start("first", anyScope), b.start("second", anyScope)
		b.Host("first").Pause()
		b.plugIn("scope-1", 1)
		time.Sleep(500 * time.Millisecond)
		b.Host("first").Resume()
		first.gets(time.Second, "scope-1")
		time.Sleep(2 * time.Second)
		second.waitsAt(1, "held by ci on first")
	})
}

func TestGivingUpSaysWhatWasInTheWay(t *testing.T) {
	onBench(t, func(t *testing.T, b *bench) {
		b.plugIn("scope-1", 1)
		node := b.Node("late")
		request := reserve.Request{Devices: []lookup.Template{anyScope, anyScope}}
		_, err := reserve.TryAcquire(t.Context(), node, request)
		b.check(err, lookup.ErrNoMatch)
		b.plugIn("scope-2", 1)
		b.start("holder", anyScope).gets(time.Second, "scope-1")
		_, err = reserve.TryAcquire(t.Context(), node, request)
		b.check(err, space.ErrLocked)

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err = reserve.Acquire(ctx, node, request)
		if b.check(err, space.ErrLocked, context.DeadlineExceeded); !strings.Contains(err.Error(), "held by ci on holder") {
			t.Error(err)
		}
		b.start("next", anyScope).gets(time.Second, "scope-2")
	})
}

func TestADeviceThatGoesEndsTheWorkButStaysReserved(t *testing.T) {
	onBench(t, func(t *testing.T, b *bench) {
		scope := b.plugIn("scope-1", 500)
		b.plugIn("psu-1", 0)
		holder := b.start("holder", anyScope.Where("bw>=500"), lookup.Type("psu")).gets(time.Second, "scope-1", "psu-1")
		work, cancel := holder.Context(t.Context())
		defer cancel()
		b.check(scope.Update(t.Context(), func(item *lookup.Item) { item.Attributes = nil }))
		time.Sleep(time.Minute)
		b.check(holder.Err())

		b.check(scope.CloseBecause("check failed"))
		<-work.Done()
		if b.check(context.Cause(work), reserve.ErrGone, leasing.ErrExpired); !strings.Contains(holder.Err().Error(), "scope-1 has gone (cancelled: check failed)") {
			t.Error(holder.Err())
		}
		if b.plugIn("scope-1", 500).ID() != scope.ID() {
			t.Fatal("it came back with another ID")
		}
		next := b.start("next", anyScope)
		time.Sleep(time.Minute)
		next.waitsAt(1, "held by")
		b.check(holder.Release(t.Context()))
		next.gets(time.Second, "scope-1")
	})
}

func TestReservationsAndPlacesOutlastTroubleWithTheStore(t *testing.T) {
	for name, trouble := range map[string]func(*bench){
		"restart": func(b *bench) {
			b.hub.Close()
			time.Sleep(2 * time.Second)
			b.Server("hub", site.OnDisk)
		},
		"crash": func(b *bench) {
			b.Kill("hub", b.hub)
			b.Server("hub", site.OnDisk)
		},
		"failover": func(b *bench) {
			for _, host := range []string{"b", "c"} {
				b.Server(host, site.OnDisk, func(c *server.Config) { c.Store.Join = true })
			}
			time.Sleep(15 * time.Second)
			status, err := admin.Store{Client: b.Node("operator").Client, Name: "default"}.Status(b.t.Context())
			if b.check(err); status.Voters() != 3 {
				b.t.Fatalf("the store is %+v", status)
			}
			b.Host("hub").Crash()
		},
		"the first waiter is cut off past its lease": func(b *bench) {
			b.Partition(b.Host("waiter0"))
			time.Sleep(30 * time.Second)
			b.Heal()
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBench(t, func(t *testing.T, b *bench) {
				b.plugIn("scope-1", 1)
				holder := b.start("holder", anyScope).gets(time.Second, "scope-1")
				var line []*job
				for i := range 3 {
					line = append(line, b.start(fmt.Sprint("waiter", i), anyScope).waitsAt(i+1, "held"))
				}
				trouble(b)
				time.Sleep(40 * time.Second)
				for _, next := range line {
					b.check(holder.Err())
					b.check(holder.Release(t.Context()))
					holder = next.gets(time.Second, "scope-1")
				}
			})
		})
	}
}

func TestTheLineOutlastsAnOutageLongerThanItsLeases(t *testing.T) {
	onBench(t, func(t *testing.T, b *bench) {
		b.plugIn("scope-1", 1)
		holder := b.start("holder", anyScope).gets(time.Second, "scope-1")
		var line []*job
		for i := range 5 {
			line = append(line, b.start(fmt.Sprint("waiter", i), anyScope))
		}
		b.Kill("hub", b.hub)
		time.Sleep(time.Minute)
		b.check(holder.Err(), leasing.ErrExpired)
		node := b.Node("operator")
		b.Server("hub", site.OnDisk)
		time.Sleep(5 * time.Second)
		rows, err := node.Store().Locks(t.Context(), "")
		if b.check(err); len(rows) != 6 || time.Since(rows[5].Since) > 5*time.Second {
			t.Fatalf("the waiters have not asked again: %+v", rows)
		}
		for _, next := range line {
			b.check(next.gets(leasing.DefaultTerm, "scope-1").Release(t.Context()))
		}
	})
}

func TestABookingOutlastsItsProgram(t *testing.T) {
	onBench(t, func(t *testing.T, b *bench) {
		b.plugIn("scope-1", 1)
		b.plugIn("scope-2", 1)
		booker := b.start("booker", anyScope).gets(time.Second, "scope-1")
		node, lock := b.Node("other"), "device:"+booker.Items[0].ID.String()
		_, err := reserve.Extend(t.Context(), node, lock, time.Hour)
		b.check(err, remote.ErrInvalid)
		rows, err := booker.Book(t.Context(), 2*time.Minute)
		if b.check(err); rows[0].State != "booked" || time.Until(rows[0].Until).Round(time.Second) != 2*time.Minute {
			t.Errorf("the booking is %+v", rows)
		}
		booker.node.Close()
		free := func(want int) {
			t.Helper()
			items, err := node.Lookup(t.Context(), anyScope)
			b.check(err)
			items, err = reserve.Free(t.Context(), node, items)
			if b.check(err); len(items) != want {
				t.Fatalf("%v are free, want %d", items, want)
			}
		}
		time.Sleep(time.Minute)
		_, err = reserve.Extend(t.Context(), node, lock, 2*time.Minute)
		b.check(err)
		time.Sleep(119 * time.Second)
		free(1)
		time.Sleep(2 * time.Second)
		free(2)
	})
}

func TestHoldersNeverWaitsForTheStore(t *testing.T) {
	onBench(t, func(t *testing.T, b *bench) {
		b.plugIn("scope-1", 1)
		node := b.start("holder", anyScope).gets(time.Second, "scope-1").node
		b.Host("hub").Pause()
		start := time.Now()
		_, err := reserve.Holders(t.Context(), node)
		if b.check(err, space.ErrNoStore); time.Since(start) > time.Second {
			t.Errorf("a frozen store took %v", time.Since(start))
		}
		b.Host("hub").Resume()
		node = b.Node("elsewhere", djinn.Store("none"))
		_, err = node.Lookup(t.Context(), anyScope)
		b.check(err)
		start = time.Now()
		_, err = reserve.Holders(t.Context(), node)
		if b.check(err, space.ErrNoStore); time.Since(start) > 10*time.Millisecond {
			t.Errorf("no store took %v", time.Since(start))
		}
	})
}

func TestABookedDeviceIsNeverCalledFree(t *testing.T) {
	for name, outage := range map[string]func(*bench){
		"the only server is down": func(b *bench) { b.Kill("hub", b.hub) },
		"only a registrar is left": func(b *bench) {
			b.Server("spare", func(c *server.Config) { c.Store.Off = true })
			b.Kill("hub", b.hub)
		},
		"one member of three comes back": func(b *bench) {
			join := func(c *server.Config) { c.Store.Join = true }
			second, third := b.Server("b", site.OnDisk, join), b.Server("c", site.OnDisk, join)
			time.Sleep(15 * time.Second)
			b.Kill("b", second)
			b.Kill("c", third)
			b.Kill("hub", b.hub)
			b.Server("hub", site.OnDisk)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBench(t, func(t *testing.T, b *bench) {
				b.plugIn("scope-1", 1)
				booker := b.start("booker", anyScope).gets(time.Second, "scope-1")
				_, err := booker.Book(t.Context(), time.Hour)
				b.check(err)
				outage(b)
				for range 30 {
					_, err := reserve.Free(t.Context(), booker.node, booker.Items)
					b.check(err, space.ErrNoStore)
					time.Sleep(time.Second)
				}
			})
		})
	}
}

func TestWorkThatReservesMoreIsNeverLeftInADeadlock(t *testing.T) {
	onBench(t, func(t *testing.T, b *bench) {
		b.plugIn("scope-1", 1)
		spare := b.plugIn("scope-2", 1)
		b.plugIn("psu-1", 0)
		first := b.start("first", anyScope).gets(time.Second, "scope-1")
		second := b.start("second", anyScope, lookup.Type("psu")).gets(time.Second, "scope-2", "psu-1")
		nest := func(j *job, device lookup.Template) <-chan error {
			done := make(chan error, 1)
			go func() {
				work, cancel := j.Context(t.Context())
				defer cancel()
				_, err := reserve.Acquire(work, j.node, reserve.Request{Devices: []lookup.Template{device}})
				done <- err
			}()
			time.Sleep(2 * time.Second)
			return done
		}
		b.check(<-nest(second, lookup.Type("psu")), remote.ErrInvalid)
		waiting := nest(first, anyScope)
		b.check(<-nest(second, anyScope), space.ErrLocked)
		if len(waiting) > 0 {
			t.Fatalf("the first wait ended with %v", <-waiting)
		}
		b.check(spare.Close())
		b.check(<-waiting, remote.ErrInvalid)
		time.Sleep(time.Second)
		rows, err := first.node.Store().Locks(t.Context(), "")
		if b.check(err); len(rows) != 3 {
			t.Errorf("a refused request is still in line: %+v", rows)
		}
	})
}

func TestARestoreOnANewServerKeepsWhatIsLeftOfBookings(t *testing.T) {
	onBench(t, func(t *testing.T, b *bench) {
		for i, term := range []time.Duration{time.Minute, 10 * time.Minute, leasing.Forever, 0} {
			name := fmt.Sprint("scope-", i)
			b.plugIn(name, 1)
			if j := b.start(fmt.Sprint("job", i), anyScope).gets(time.Second, name); term != 0 {
				_, err := j.Book(t.Context(), term)
				b.check(err)
			}
		}
		var backup bytes.Buffer
		_, err := admin.Store{Client: b.Node("before").Client, Name: "default"}.Backup(t.Context(), &backup)
		b.check(err)
		b.Kill("hub", b.hub)
		time.Sleep(2 * time.Minute)
		b.Server("new", site.OnDisk)
		node := b.Node("after")
		_, err = admin.Store{Client: node.Client, Name: "default"}.Restore(t.Context(), &backup, true)
		b.check(err)
		time.Sleep(time.Second)
		rows, err := node.Store().Locks(t.Context(), "")
		b.check(err)
		ends := map[string]time.Time{}
		for _, row := range rows {
			ends[row.DeviceName] = row.Until
		}
		if end, booked := ends["scope-2"]; len(ends) != 2 || !booked || !end.IsZero() || time.Until(ends["scope-1"]).Round(time.Minute) != 8*time.Minute {
			t.Errorf("the locks are %+v", rows)
		}
	})
}
