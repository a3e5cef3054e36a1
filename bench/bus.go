package main

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/djinn/djinn/events/bus"
	"github.com/djinn/djinn/internal/base/codec"
)

const (
	// inFlight bounds how far a publisher runs ahead of its slowest subscriber, since neither bus would wait for it.
	// Each millisecond of a round trip adds inFlightPerMs, so that the bound is not what sets the rate.
	inFlight, inFlightPerMs = 10_000, 2_000
	// burst is how many messages are published between looks at the subscribers. The first of each is timed.
	burst = 100
)

// A broker is either bus. Subscribers decode each message, and pass on its number.
type broker struct {
	subscribe func(subject string, received func(frame int))
	publish   func(subject string, frame int)
	// request sends a job to a responder, which decodes it and sends it back.
	request func(frame int) Job
}

func (b *bench) measureBroker(k broker) figures {
	got := figures{}.record("oneToOne", b.deliveries(k, 1))
	if b.roundTrip == 0 {
		got.record("oneToTen", b.deliveries(k, 10))
		got.record("requests", b.rate("requests", func(_, i int) { b.expect(k.request(i) == Job{i, payload}, "a reply") }))
	}
	return got
}

// deliveries counts them, and checks that each subscriber gets every message in order.
func (b *bench) deliveries(k broker, subscribers int) load {
	subject, start := "jobs."+strconv.Itoa(subscribers), time.Now()
	counts, took := make([]atomic.Int64, subscribers), make([][]float64, subscribers)
	lead := inFlight + inFlightPerMs*int(b.roundTrip.Milliseconds())
	sentAt := make([]atomic.Int64, 2*lead/burst) // a ring, by burst
	for i := range counts {
		k.subscribe(subject, func(frame int) {
			if frame%burst == 0 {
				took[i] = append(took[i], microseconds(time.Since(start)-time.Duration(sentAt[frame/burst%len(sentAt)].Load())))
			}
			b.expect(int64(frame) == counts[i].Add(1)-1, "the order of messages")
		})
	}
	sent := 0
	catchUp := func(slack int) {
		for i := range counts {
			for counts[i].Load() < int64(sent-slack) {
				b.sleep(200 * time.Microsecond)
			}
		}
	}
	run := func(d time.Duration) load {
		clear(took)
		began, before := time.Now(), sent
		for time.Since(began) < d {
			sentAt[sent/burst%len(sentAt)].Store(int64(time.Since(start)))
			for range burst {
				k.publish(subject, sent)
				sent++
			}
			catchUp(lead)
		}
		catchUp(0)
		return load{count: (sent - before) * subscribers, elapsed: time.Since(began), took: slices.Concat(took...)}
	}
	run(b.phase / 5)
	defer b.profile(subject)()
	return run(b.phase)
}

func djinnBus(b *bench) figures {
	addr, _ := b.serveOne("--memory")
	decode := func(m bus.Message) (job Job) {
		b.check(m.Decode(&job))
		return b.checked(job)
	}
	listen := func(subject string, handle func(*bus.Client, bus.Message)) {
		client := b.join(addr).Bus()
		subscription, err := client.Subscribe(b.ctx, subject)
		b.check(err)
		go func() {
			for m, err := range subscription.Messages(b.ctx) {
				b.check(err)
				handle(client, m)
			}
		}()
	}
	listen("echo", func(client *bus.Client, m bus.Message) { b.check(client.SendReply(m, decode(m))) })
	publisher := b.join(addr).Bus()
	return b.measureBroker(broker{
		subscribe: func(subject string, received func(int)) {
			listen(subject, func(_ *bus.Client, m bus.Message) { received(decode(m).Frame) })
		},
		publish: func(subject string, frame int) { b.check(publisher.Publish(b.ctx, subject, Job{frame, payload})) },
		request: func(frame int) Job {
			reply, err := publisher.Request(b.ctx, "echo", Job{frame, payload})
			b.check(err)
			return decode(reply)
		},
	})
}

func (b *bench) startNATS(config string) (addr string) {
	addr = b.freeAddr()
	path := filepath.Join(b.tempDir(), "nats.conf")
	b.check(os.WriteFile(path, []byte("listen: "+addr+"\n"+config+"\n"), 0o600))
	b.start(b.build(natsProgram), "-c", path)
	b.awaitPort(addr)
	return b.reach(addr)
}

func (b *bench) dialNATS(addr string) *nats.Conn {
	conn, err := nats.Connect("nats://" + addr)
	b.check(err)
	b.cleanup(conn.Close)
	return conn
}

func natsCore(b *bench) figures {
	addr := b.startNATS("")
	listen := func(subject string, handle nats.MsgHandler) {
		conn := b.dialNATS(addr)
		_, err := conn.Subscribe(subject, handle)
		b.check(err)
		b.check(conn.Flush())
	}
	listen("echo", func(m *nats.Msg) { b.check(m.Respond(b.encodeJob(b.decodeJob(m.Data)))) })
	publisher := b.dialNATS(addr)
	var buffer []byte // Publish copies it, so this side too allocates none for a message.
	return b.measureBroker(broker{
		subscribe: func(subject string, received func(int)) {
			listen(subject, func(m *nats.Msg) { received(b.decodeJob(m.Data).Frame) })
		},
		publish: func(subject string, frame int) {
			var err error
			buffer, err = codec.Append(buffer[:0], Job{frame, payload})
			b.check(err)
			b.check(publisher.Publish(subject, buffer))
		},
		request: func(frame int) Job {
			reply, err := publisher.RequestWithContext(b.ctx, "echo", b.encodeJob(Job{frame, payload}))
			b.check(err)
			return b.decodeJob(reply.Data)
		},
	})
}
