package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"log"
	"net"
	"runtime"
	"sync"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

func (b *bench) measureCalls(call func(caller, frame int) Job) figures {
	checked := func(caller, i int) { b.expect(call(caller, i) == Job{i, payload}, "a result") }
	p50, _ := b.latency("p50", func(i int) { checked(0, i) })
	return figures{"p50": p50}.record("calls", b.rate("calls", checked))
}

func djinnCall(b *bench) figures {
	addr, _ := b.serveOne("--memory")
	b.start(b.self(), roleFlag, "service", addr)
	target := b.join(addr).Service(lookup.Type("echo"))
	return b.measureCalls(func(_, frame int) Job {
		job, err := remote.Call[Job](b.ctx, target, "Echo", Job{frame, payload})
		b.check(err)
		return job
	})
}

func serveCalls(args []string) {
	ctx := context.Background()
	node, err := djinn.Join(ctx, djinn.Interfaces("lo"), djinn.Locator(args[0]))
	if err != nil {
		log.Fatal(err)
	}
	methods := remote.Methods{"Echo": remote.Func(func(_ context.Context, job Job) (Job, error) { return job, nil })}
	registration, err := node.Register(ctx, lookup.Item{Types: []string{"echo"}}, djinn.Handler(methods), lookup.RandomID())
	if err != nil {
		log.Fatal(err)
	}
	<-registration.Done()
}

// An echoLink is the least that a multiplexed connection needs: a reader, and a
// writer that joins what has queued up. A frame is a caller's number and a job.
type echoLink struct {
	conn net.Conn
	wake chan struct{}

	mu     sync.Mutex
	unsent []byte
}

func (l *echoLink) send(frame []byte) {
	l.mu.Lock()
	l.unsent = append(l.unsent, frame...)
	l.mu.Unlock()
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// run passes each frame to received, until the connection ends.
func (l *echoLink) run(received func(frame []byte)) {
	ended := make(chan struct{})
	defer close(ended)
	go func() {
		var batch []byte
		for err := error(nil); err == nil; _, err = l.conn.Write(batch) {
			select {
			case <-l.wake:
			case <-ended:
				return
			}
			runtime.Gosched() // lets other senders join in
			l.mu.Lock()
			batch, l.unsent = l.unsent, batch[:0]
			l.mu.Unlock()
		}
	}()
	reader := bufio.NewReaderSize(l.conn, 64<<10)
	for {
		frame := make([]byte, 2+8+len(payload))
		if _, err := io.ReadFull(reader, frame); err != nil {
			return
		}
		received(frame)
	}
}

func serveEcho(args []string) {
	listener, err := net.Listen("tcp", args[0])
	for err == nil {
		l := &echoLink{wake: make(chan struct{}, 1)}
		if l.conn, err = listener.Accept(); err == nil {
			go l.run(l.send)
		}
	}
	log.Fatal(err)
}

func echo(b *bench) figures {
	addr := b.freeAddr()
	b.start(b.self(), roleFlag, "echo", addr)
	b.awaitPort(addr)
	conn, err := net.Dial("tcp", addr)
	b.check(err)
	defer conn.Close()
	l, replies := &echoLink{conn: conn, wake: make(chan struct{}, 1)}, make([]chan []byte, callers)
	for i := range replies {
		replies[i] = make(chan []byte, 1)
	}
	go l.run(func(frame []byte) { replies[binary.BigEndian.Uint16(frame)] <- frame[2:] })
	return b.measureCalls(func(caller, frame int) Job {
		request := binary.BigEndian.AppendUint16(make([]byte, 0, 2+8+len(payload)), uint16(caller))
		l.send(append(binary.BigEndian.AppendUint64(request, uint64(frame)), payload...))
		select {
		case reply := <-replies[caller]:
			b.expect(string(reply[8:]) == payload, "a job")
			return Job{int(binary.BigEndian.Uint64(reply)), payload}
		case <-b.ctx.Done():
			return Job{}
		}
	})
}
