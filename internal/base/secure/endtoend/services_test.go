package endtoend

import (
	"bytes"
	"context"
	"io"
	"testing"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/channel"
	"github.com/djinn/djinn/channel/direct"
	"github.com/djinn/djinn/internal/base/handover"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/tuple"
)

func TestACLLimitsTheStore(t *testing.T) {
	runLocked(t, func(t *testing.T, s *lockedSite) {
		s.useCA("boss write jobs\nworker take jobs lock:door\nops admin backup")
		s.server("hub", site.OnDisk)
		s.server("hub2", site.OnDisk, func(c *server.Config) { c.Store.Join = true })
		boss, worker, ops := s.node("boss"), s.node("worker"), s.node("ops")
		ctx, job, all := t.Context(), tuple.Must("Job", nil), tuple.Template{}

		s.ok(boss.Space("jobs").Write(ctx, job))
		s.denied(worker.Space("jobs").Write(ctx, job), `write "jobs"`)
		_, err := boss.Space("jobs").TryTake(ctx, all)
		s.denied(err, `take "jobs"`)
		_, err = boss.Space("jobs").TryRead(ctx, all)
		s.denied(err, `read "jobs"`)
		_, err = boss.Space("jobs").Nearest().Count(ctx)
		s.denied(err, `read "jobs"`)
		_, err = boss.Space("jobs").Notify(ctx)
		s.denied(err, `read "jobs"`)
		s.denied(boss.Space("jobs").Delete(ctx), `"jobs"`)
		if spaces, err := boss.Store().Spaces(ctx); len(spaces) > 0 || err != nil {
			t.Errorf("the spaces shown are %v, %v", spaces, err)
		}
		claim, err := worker.Space("jobs").Claim(ctx, all)
		s.ok(err)
		s.denied(claim.Ack(ctx, job), `write "jobs"`)
		_, err = boss.Lock(ctx, "door")
		s.denied(err, `take "lock:door"`)
		_, err = worker.Lock(ctx, "door")
		s.ok(err)

		time.Sleep(10 * time.Second)
		_, err = admin.Store{Client: boss.Client, Name: "default"}.Backup(ctx, io.Discard)
		s.denied(err, `admin "backup"`)
		status, err := admin.Store{Client: ops.Client, Name: "default"}.Backup(ctx, io.Discard)
		if s.ok(err); len(status.Members) != 2 {
			t.Errorf("Raft has %d members", len(status.Members))
		}
		_, err = admin.Store{Client: ops.Client, Name: "default"}.Remove(ctx, status.Members[1].ID.String())
		s.denied(err, `admin "cluster"`)
		_, err = ops.Register(ctx, lookup.Item{Types: []string{"djinn.store"}})
		s.denied(err, `register "djinn.store"`)

		raft, err := remote.DialProtocol(ops.Context(ctx), handover.Raft, "hub:7160")
		s.ok(err)
		defer raft.Close()
		s.ok(raft.SetDeadline(time.Now().Add(time.Second)))
		if got, err := io.ReadAll(raft); len(got) > 0 || err != nil {
			t.Errorf("Raft kept a client's connection: %q, %v", got, err)
		}
	})
}

func TestEditedACLEndsTheWatchesOfASpace(t *testing.T) {
	runLocked(t, func(t *testing.T, s *lockedSite) {
		const others = "ops * *\nbob read secrets\nalice read news\n"
		s.useCA(others + "alice read secrets\nbob read news")
		s.server("hub")
		ctx := t.Context()
		hears := func(who, name string) func() error {
			subscription, err := s.node(who).Space(name).Notify(ctx)
			s.ok(err)
			t.Cleanup(func() { subscription.Close() })
			return func() error { return firstFailure(subscription.Events(ctx)) }
		}
		alice, bob := hears("alice", "secrets"), hears("bob", "secrets")
		s.write("acl", others)
		time.Sleep(20 * time.Second)
		s.ok(s.node("ops").Space("secrets").Write(ctx, tuple.Must("Secret", nil)))
		s.denied(alice(), `read "secrets"`)
		s.ok(bob())
	})
}

func TestACLLimitsChannels(t *testing.T) {
	runLocked(t, func(t *testing.T, s *lockedSite) {
		s.useCA("device register djinn.channel/receiver\n* register djinn.channel/sender\n* lookup,call djinn.channel\nalice write reliable datagram")
		s.server("hub")
		device, alice, eve := s.node("device"), s.node("alice"), s.node("eve")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		tap := s.Tap(nil)
		for _, kind := range []channel.Kind{channel.Reliable, channel.Datagram} {
			receiver, err := channel.Listen(ctx, device.Client, string(kind), kind)
			s.ok(err)
			defer receiver.Close()
			_, err = channel.Dial(ctx, eve.Client, string(kind))
			s.denied(err, `"eve" write`)
			sender, err := channel.Dial(ctx, alice.Client, string(kind))
			s.ok(err)
			defer sender.Close()
			s.ok(sender.Send(ctx, []byte("secret")))
			_, err = receiver.Receive(ctx)
			s.ok(err)
		}
		s.hides(tap, "secret")
	})
}

func (s *lockedSite) hides(tap *memnet.Tap, secret string) {
	s.t.Helper()
	for _, packet := range tap.Packets() {
		if bytes.Contains(packet.Data, []byte(secret)) {
			s.t.Fatalf("%q is readable between %v and %v", secret, packet.Source, packet.Target)
		}
	}
}

// attached returns a node that uses the bus daemon of one server.
func (s *lockedSite) attached(host, hub string) *djinn.Node {
	return s.Node(host, djinn.KeyFile(s.write(host, s.keyOf(host))), djinn.Locator(hub))
}

func TestACLLimitsTheBus(t *testing.T) {
	runLocked(t, func(t *testing.T, s *lockedSite) {
		s.useCA("sensor publish sensor.*\nalice subscribe sensor.*")
		s.server("hub")
		s.server("hub2")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		sensor, alice := s.attached("sensor", "hub").Bus(), s.attached("alice", "hub2").Bus()
		_, err := alice.Subscribe(ctx, ">")
		s.denied(err, `subscribe ">"`)
		s.ok(alice.Publish(ctx, "sensor.a", nil))
		s.denied(alice.Flush(ctx), `publish "sensor.a"`)
		sub, err := alice.Subscribe(ctx, "sensor.>")
		s.ok(err)
		time.Sleep(5 * time.Second)
		tap := s.Tap(func(p memnet.Packet) bool { return !p.Stream && p.Target.Port() != 5353 })
		s.ok(sensor.Publish(ctx, "sensor.a", nil))
		_, err = sub.Next(ctx)
		if s.ok(err); len(tap.Packets()) > 0 {
			t.Error("the bus sent datagrams under a site CA")
		}

		s.write("acl", "sensor publish sensor.*")
		time.Sleep(5 * time.Second)
		s.ok(sensor.Publish(ctx, "sensor.a", nil))
		_, err = sub.Next(ctx)
		s.denied(err, `subscribe "sensor.>"`)
	})
}

func TestReplayedBusDatagramsDeliverNothing(t *testing.T) {
	runLocked(t, func(t *testing.T, s *lockedSite) {
		s.server("hub")
		twin := s.server("twin")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		publisher := s.attached("sensor", "hub").Bus()
		sub, err := s.attached("desk", "twin").Bus().Subscribe(ctx, "door.*")
		s.ok(err)
		time.Sleep(5 * time.Second)
		delivers := func(subject string) {
			t.Helper()
			s.ok(publisher.Publish(ctx, subject, nil))
			if got, err := sub.Next(ctx); got.Subject != subject {
				t.Fatalf("got %q, %v; want %q", got.Subject, err, subject)
			}
		}
		tap := s.Tap(func(p memnet.Packet) bool { return p.Multicast() && p.Target.Port() != 5353 && p.From.Name() == "hub" })
		delivers("door.open")
		recorded := tap.Packets()
		if s.hides(tap, "door"); len(recorded) == 0 {
			t.Fatal("the message was not multicast")
		}

		stack := network.From(s.Context("recorder"))
		ifaces, err := stack.Interfaces()
		s.ok(err)
		socket, err := stack.ListenGroup(ctx, network.Select(ifaces, []string{"eth0"})[0], recorded[0].Target)
		s.ok(err)
		defer socket.Close()
		replay := func() {
			for _, packet := range recorded {
				s.ok(socket.WriteTo(packet.Data, packet.Target))
			}
			time.Sleep(time.Second)
		}
		replay()
		delivers("door.shut")

		// A new daemon has no memory of what the old one opened.
		s.ok(twin.Close())
		s.server("twin")
		sub, err = s.attached("desk2", "twin").Bus().Subscribe(ctx, "door.*")
		s.ok(err)
		time.Sleep(5 * time.Second)
		replay()
		delivers("door.locked")
	})
}

func TestPartiesThatMetThroughASubjectLearnEachOthersNames(t *testing.T) {
	runLocked(t, func(t *testing.T, s *lockedSite) {
		s.useCA("alice publish meet\nbob subscribe meet")
		s.server("hub")
		alice, bob, ctx := s.node("alice"), s.node("bob"), t.Context()
		type offer struct{ Ticket string }
		sub, err := bob.Bus().Subscribe(ctx, "meet")
		s.ok(err)
		invitation, err := direct.Invite(ctx, alice.Client)
		s.ok(err)
		defer invitation.Close()
		s.ok(alice.Bus().Publish(ctx, "meet", offer{invitation.Ticket()}))
		go func() {
			if conn, err := invitation.Accept(ctx); err == nil {
				defer conn.Close()
				_, _ = io.WriteString(conn, "hello, "+conn.Identity())
			}
		}()

		message, err := sub.Next(ctx)
		s.ok(err)
		var heard offer
		s.ok(message.Decode(&heard))
		conn, err := direct.Dial(ctx, bob.Client, heard.Ticket)
		s.ok(err)
		defer conn.Close()
		if got, err := io.ReadAll(conn); string(got) != "hello, bob" || err != nil || conn.Identity() != "alice" {
			t.Errorf("%q said %q, %v", conn.Identity(), got, err)
		}
	})
}
