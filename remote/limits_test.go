package remote_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/flow"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/remote"
)

// raw opens a socket to the server, and says nothing.
func (r *rig) raw() net.Conn {
	r.Helper()
	socket, err := network.From(r.ctx).Dial(r.ctx, serverAddr)
	r.ok(err)
	r.Cleanup(func() { socket.Close() })
	return socket
}

func framed(payload string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), payload...)
}

func frameOf(elements ...any) []byte {
	payload, err := codec.Marshal(elements)
	if err != nil {
		panic(err)
	}
	return framed(string(payload))
}

func helloFrame(version int) []byte {
	return frameOf(0, 0, map[string]any{"protocol": "djinn", "min": version, "max": version})
}

func TestBadFramesGetAReasonAndHarmNobodyElse(t *testing.T) {
	hang := frameOf(1, 1, "test", "Hang", 0, 0, 0, "")
	afterHello := func(frames ...[]byte) []byte { return append(helloFrame(1), slices.Concat(frames...)...) }
	for name, c := range map[string]struct {
		sent   []byte
		reason string
	}{
		"HTTP":            {[]byte("GET / HTTP/1.1\r\n\r\n"), "does not speak Djinn's protocol"},
		"no hello":        {hang, "must be a hello"},
		"later version":   {helloFrame(2), "no protocol version in common"},
		"huge length":     {afterHello([]byte{255, 255, 255, 255}), "frame size limit"},
		"empty frame":     {afterHello(framed("")), "bad frame"},
		"not an array":    {afterHello(framed("\xa1x")), "bad frame"},
		"array that lies": {afterHello(framed("\xdd\xff\xff\xff\xff")), "bad frame"},
		"deep nesting":    {afterHello(framed(strings.Repeat("\x91", 100_000) + "\x00")), "nesting"},
		"short call":      {afterHello(frameOf(1, 1, "test")), "needs 8 elements"},
		"ID in use":       {afterHello(hang, hang), "call ID 1 is not free"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, setup{}, func(r *rig) {
				bystander, socket := r.dial(), r.raw()
				_, err := socket.Write(c.sent)
				r.ok(err)
				if answer, _ := io.ReadAll(socket); !strings.Contains(string(answer), c.reason) {
					r.Errorf("the answer %q lacks %q", answer, c.reason)
				}
				r.echoes(bystander)
			})
		})
	}
}

func TestUnknownKindsAndExtraElementsAreIgnored(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		socket := r.raw()
		_, err := socket.Write(slices.Concat(helloFrame(1), frameOf(99, 0, "new"), frameOf(1, 1, "test", "Echo", 0, 0, 0, "echoed", "new")))
		r.ok(err)
		if answer, _ := io.ReadAll(socket); !strings.Contains(string(answer), string(frameOf(2, 1, "echoed"))) {
			r.Errorf("the answer is %q", answer)
		}
	})
}

func TestConnectionAndCallLimits(t *testing.T) {
	runOpenAndKeyed(t, remote.ServerConfig{MaxConnections: 2, MaxCalls: 1}, func(r *rig) {
		first, second := r.dial(), r.dial()
		_, err := remote.Dial(r.ctx, serverAddr)
		r.fails(err, remote.ErrLimit, "connections limit")
		r.hang(r.ctx, first, "")
		r.fails(<-r.hang(r.ctx, first, ""), remote.ErrLimit, "calls per connection limit")
		r.echoes(second)
		first.Close()
		synctest.Wait()
		r.echoes(r.dial())
	})
}

func TestSilentConnectionsCannotShutMembersOut(t *testing.T) {
	runOpenAndKeyed(t, remote.ServerConfig{MaxConnections: 1}, func(r *rig) {
		for range 2100 {
			r.raw()
			synctest.Wait()
		}
		server := r.net.Host("server")
		if open := server.Sockets(); open != 2048+1 {
			r.Errorf("%d sockets are open, want 2048 and the listener", open)
		}
		r.echoes(r.dial())
		time.Sleep(6 * time.Second)
		if open := server.Sockets(); open != 2 {
			r.Errorf("%d sockets are open, want the member's and the listener", open)
		}
	})
}

func TestCallMemoryLimitSparesModestClients(t *testing.T) {
	runOpenAndKeyed(t, remote.ServerConfig{MaxCallMemory: 1 << 20}, func(r *rig) {
		greedy, modest := r.dial(), r.dial()
		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		for range 200 {
			r.hang(ctx, greedy, "")
		}
		r.fails(<-r.hang(ctx, greedy, ""), remote.ErrLimit, "call memory limit")
		large := strings.Repeat("x", 900<<10)
		r.fails(<-r.hang(ctx, modest, large), remote.ErrLimit, "call memory limit")
		r.echoes(modest)

		cancel()
		synctest.Wait()
		_, err := remote.Call[string](r.ctx, greedy.Service("test"), "Echo", large)
		r.ok(err)
	})
}

func TestClientThatNeverReadsIsDropped(t *testing.T) {
	run(t, setup{config: remote.ServerConfig{MaxCallMemory: 4 << 20}}, func(r *rig) {
		bystander, socket := r.dial(), r.raw()
		_, err := socket.Write(helloFrame(1))
		r.ok(err)
		began := time.Now()
		for id := 1; err == nil && id < 100; id++ {
			_, err = socket.Write(frameOf(1, id, "test", "Fill", 0, 0, 0, 1<<20))
			time.Sleep(time.Second)
			r.echoes(bystander)
		}
		if took := time.Since(began); err == nil || took > 35*time.Second {
			r.Errorf("after %v the connection gave %v", took, err)
		}
	})
}

func TestWhatWaitsForClientsThatDoNotReadIsCallMemory(t *testing.T) {
	run(t, setup{config: remote.ServerConfig{MaxCallMemory: 8 << 20}}, func(r *rig) {
		var sockets []net.Conn
		for range 6 {
			socket := r.raw()
			_, err := socket.Write(append(helloFrame(1), frameOf(1, 1, "test", "Fill", 0, 0, 0, 3<<20)...))
			r.ok(err)
			sockets = append(sockets, socket)
		}
		time.Sleep(3500 * time.Millisecond)
		kept := 0
		for _, socket := range sockets {
			if _, err := io.CopyN(io.Discard, socket, 3<<20); err == nil {
				kept++
			}
		}
		if kept != 2 {
			r.Errorf("%d answers of 3 MiB were kept in 8 MiB", kept)
		}
	})
}

func TestClientThatNeverReadsCannotStartMuchWork(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		var started atomic.Int64
		r.offer("Work", remote.Func(func(context.Context, none) (string, error) {
			started.Add(1)
			return strings.Repeat("x", 16<<10), nil
		}))
		sent := helloFrame(1)
		for id := 1; id <= 4000; id++ {
			sent = append(sent, frameOf(1, id, "Work", "Work", 0, 0, 0, nil)...)
		}
		_, err := r.raw().Write(sent)
		r.ok(err)
		synctest.Wait()
		if n := started.Load(); n > 1000 {
			r.Errorf("%d of 4,000 calls were started", n)
		}
	})
}

func TestEachConnectionHasItsOwnFewSnapshots(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		var held atomic.Int64
		hold := remote.Func(func(ctx context.Context, _ none) (none, error) {
			return none{}, flow.HoldSnapshot(ctx, func() error {
				held.Add(1)
				<-ctx.Done()
				return nil
			})
		})
		for _, route := range []remote.Route{r.offer("one", hold), r.offer("two", hold)} {
			for range 2 * flow.MaxSnapshots {
				go func() { _, _ = remote.Call[none](r.ctx, route, route.Service, nil) }()
			}
		}
		if synctest.Wait(); held.Load() != 2*flow.MaxSnapshots {
			r.Errorf("two connections hold %d snapshots", held.Load())
		}
	})
}

func TestSlowReaderOfLargeAnswersIsKept(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		r.server.Handle("inline", remote.Methods{"Fill": r.methods()["Fill"].Inline()})
		socket, sent := r.raw(), helloFrame(1)
		for id := 1; id <= 3; id++ {
			sent = append(sent, frameOf(1, id, "inline", "Fill", 0, 0, 0, 3<<20)...)
		}
		_, err := socket.Write(sent)
		r.ok(err)
		for range 8 << 20 / (64 << 10) {
			_, err := io.CopyN(io.Discard, socket, 64<<10)
			r.ok(err)
			_, err = socket.Write(frameOf(7, 0))
			r.ok(err)
			time.Sleep(time.Second)
		}
	})
}

func TestAFrameThatStallsDoesNotSilenceTheServer(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		r.server.Handle("inline", remote.Methods{"Echo": r.methods()["Echo"].Inline()})
		echo := func(id int, text string) []byte { return frameOf(1, id, "inline", "Echo", 0, 0, 0, text) }
		socket, sent := r.raw(), slices.Concat(echo(1, "echoed"), echo(2, strings.Repeat("x", 40_000)))
		_, err := socket.Write(helloFrame(1))
		r.ok(err)
		synctest.Wait()
		_, err = socket.Write(sent[:16<<10]) // It fills one read, as a TLS record does.
		r.ok(err)
		r.ok(socket.SetReadDeadline(time.Now().Add(1500 * time.Millisecond)))
		if answer, _ := io.ReadAll(socket); !strings.Contains(string(answer), string(frameOf(2, 1, "echoed"))) {
			r.Errorf("after a heartbeat, the server has sent only %q", answer)
		}
	})
}
