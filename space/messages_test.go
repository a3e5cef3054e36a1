package space_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/space"
)

// Each operation is made alone, which is its dearest case: nothing shares its messages.
// docs/guides/spreading.md gives the figures that this test logs.
func TestMessagesPerOperation(t *testing.T) {
	for _, scheme := range []struct {
		name          string
		rows, members int
	}{{"single", 1, 1}, {"replicated", 1, 3}, {"distributed", 3, 1}, {"grid", 2, 3}} {
		t.Run(scheme.name, func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site.Site) {
				rows := startGrid(s, scheme.rows, scheme.members)
				ctx, node := t.Context(), s.Node("client")
				jobs := space.Of[Job](node.Store(rows...).Space("render"))
				far := space.Of[Job](node.Store(rows[len(rows)-1]).Space("render"))
				count := func(name string, withClient int, operation func()) {
					t.Helper()
					client, members := messagesOf(s, operation)
					t.Logf("%-24s %4.1f with the client, %4.1f between members", name, client, members)
					if client != float64(withClient) || scheme.members == 1 && members != 0 {
						t.Errorf("%s should take %d messages with the client", name, withClient)
					}
				}
				write := func(to *space.Typed[Job]) func() { return func() { must(t, to.Write(ctx, Job{1})) } }
				read := func(from *space.Typed[Job]) func() { return func() { of(from.Read(ctx, anything)).get(t) } }
				take := func() { of(jobs.Take(ctx, anything)).get(t) }

				count("write", 2, write(jobs))
				count("read", 2, read(jobs))
				count("read at the nearest", 2, read(jobs.Nearest()))
				count("take", 2, take)
				if scheme.rows > 1 {
					messagesOf(s, write(far))
					count("read from the last row", 2*scheme.rows, read(jobs))
					count("take from the last row", 2*scheme.rows, take)
				}
			})
		})
	}
}

func startGrid(s *site.Site, rows, members int) (names []string) {
	for row := range rows {
		name := fmt.Sprint("row", row)
		names = append(names, name)
		for member := range members {
			s.Server(fmt.Sprint(name, "-", member), named(name), func(c *server.Config) {
				c.Memory, c.Store.Join, c.Logger = members == 1, member > 0, discard
			})
		}
	}
	time.Sleep(5 * time.Second)
	return names
}

// messagesOf returns the mean number of writes to connections that an operation
// causes, after a first run that sets up connections and sessions.
func messagesOf(s *site.Site, operation func()) (withClient, betweenMembers float64) {
	const runs = 10
	operation()
	time.Sleep(time.Second)
	tap := s.Tap(func(p memnet.Packet) bool { return p.Stream })
	for range runs {
		operation()
		synctest.Wait()
	}
	client := s.Host("client")
	for _, p := range tap.Packets() {
		if p.From == client || p.Target.Addr() == client.Addr() {
			withClient++
		} else {
			betweenMembers++
		}
	}
	return withClient / runs, betweenMembers / runs
}

func TestNearestMemberAnswersWithoutALeader(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		ctx, rows := t.Context(), startGrid(s, 1, 3)
		jobs := space.Of[Job](s.Node("row0-2").Store(rows...).Space("render"))
		must(t, jobs.Write(ctx, Job{1}))
		time.Sleep(time.Second)
		s.Partition(s.Host("row0-2"))
		want(t, of(jobs.Nearest().TryRead(ctx, anything)), Job{1})
		wantFrames(t, jobs.Nearest(), 1)
		wantError(t, of(jobs.TryRead(ctx, anything)).err, space.ErrNoStore)
		wantError(t, of(jobs.Nearest().TryTake(ctx, anything)).err, space.ErrNoStore)
	})
}
