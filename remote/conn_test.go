package remote_test

import (
	"context"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/base/handover"
	"github.com/djinn/djinn/remote"
)

func TestHeartbeatsKeepAnIdleConnectionAndFindADeadOne(t *testing.T) {
	runOpenAndKeyed(t, remote.ServerConfig{}, func(r *rig) {
		conn := r.dial()
		result := r.hang(r.ctx, conn, "")
		time.Sleep(2 * time.Minute)
		r.ok(conn.Ping(r.ctx))

		r.net.Partition(r.net.Host("client"))
		cut := time.Now()
		r.fails(<-result, remote.ErrOutcomeUnknown, "nothing heard")
		if took := time.Since(cut); took < 4*time.Second || took > 6*time.Second {
			r.Errorf("the silence was noticed after %v", took)
		}
		_, err := remote.Call[string](r.ctx, conn.Service("test"), "Echo", "")
		r.fails(err, remote.ErrUnreachable, "has ended")
		time.Sleep(2 * time.Second)
		if r.hanging.Load() != 0 {
			r.Error("the method outlived its caller")
		}
	})
}

func TestClosingLeavesNoSockets(t *testing.T) {
	runOpenAndKeyed(t, remote.ServerConfig{}, func(r *rig) {
		first, second := r.dial(), r.dial()
		results := []<-chan error{r.hang(r.ctx, first, ""), r.hang(r.ctx, second, "")}
		r.raw() // has yet to say hello
		r.ok(first.Close())
		r.fails(<-results[0], remote.ErrOutcomeUnknown, "closed at this end")
		r.ok(r.server.Close())
		if open, running := r.net.Host("server").Sockets(), r.hanging.Load(); open != 0 || running != 0 {
			r.Errorf("%d sockets and %d methods remain", open, running)
		}
		r.fails(<-results[1], remote.ErrOutcomeUnknown, "")
		_, err := remote.Dial(r.ctx, serverAddr)
		r.fails(err, remote.ErrUnreachable, serverAddr)
	})
}

func TestDialGetsPastAddressesThatSwallowPackets(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		ctx, cancel := context.WithTimeout(r.ctx, 2*time.Second)
		conn, err := remote.Dial(ctx, "10.9.0.1:1", "10.9.0.2:1", "10.9.0.3:1", "10.9.0.4:1", serverAddr)
		r.ok(err)
		defer conn.Close()
		cancel()
		synctest.Wait()
		r.echoes(conn)
	})
}

func TestPoolSharesRedialsAndClosesIdleConnections(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		pool := remote.NewPool(r.ctx)
		defer pool.Close()
		connect := func() *remote.Conn {
			conn, err := pool.Connect(r.ctx, serverAddr)
			r.ok(err)
			r.echoes(conn)
			return conn
		}
		first := connect()
		if connect() != first {
			r.Error("the pool dialled twice")
		}
		r.net.Host("server").CutConnections()
		<-first.Done()

		second := connect()
		ctx, cancel := context.WithCancel(r.ctx)
		r.hang(ctx, second, "")
		time.Sleep(5 * time.Minute)
		r.ok(second.Err())
		cancel()
		time.Sleep(2*time.Minute + time.Second)
		if second.Err() == nil {
			r.Error("an idle connection stayed open")
		}
		r.ok(pool.Close())
		_, err := pool.Connect(r.ctx, serverAddr)
		r.fails(err, remote.ErrClosed, "")
	})
}

func TestConnectionIsHandedToAnotherProtocol(t *testing.T) {
	runOpenAndKeyed(t, remote.ServerConfig{}, func(r *rig) {
		_, err := remote.DialProtocol(r.ctx, handover.Raft, serverAddr)
		r.fails(err, remote.ErrInvalid, `"raft" is not offered`)

		r.server.HandleProtocol(handover.Raft, func(_ context.Context, conn net.Conn) {
			_, _ = io.WriteString(conn, "first ")
			_, _ = io.Copy(conn, conn)
		})
		conn, err := remote.DialProtocol(r.ctx, handover.Raft, serverAddr)
		r.ok(err)
		defer conn.Close()
		time.Sleep(time.Minute) // neither a heartbeat nor the hello's deadline may interfere
		_, err = io.WriteString(conn, "second")
		r.ok(err)
		synctest.Wait()
		r.ok(r.server.Close())
		if got, err := io.ReadAll(conn); string(got) != "first second" {
			r.Errorf("read %q, %v", got, err)
		}
	})
}
