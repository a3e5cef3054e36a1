package main

import (
	"encoding/binary"
	"errors"
	"net"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/valkey-io/valkey-go"

	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

// A Job is a tuple or a message of about 300 bytes.
type Job struct {
	Frame   int
	Payload string
}

var payload = strings.Repeat("p", 276)

// encodeJob gives the peers, which carry bytes, the cheapest encoding that there is.
func encodeJob(frame int) []byte {
	return append(binary.BigEndian.AppendUint64(make([]byte, 0, 8+len(payload)), uint64(frame)), payload...)
}

func (b *bench) decodeJob(data []byte) Job {
	b.expect(len(data) > 8 && string(data[8:]) == payload, "a job")
	return Job{int(binary.BigEndian.Uint64(data)), payload}
}

func (b *bench) jobs(addrs ...string) *space.Typed[Job] {
	jobs := space.Of[Job](b.join(addrs...).Space("jobs"))
	b.until(func() error { return jobs.Delete(b.ctx) })
	return jobs
}

func djinnQueue(flags ...string) suite {
	return func(b *bench) figures {
		addr := b.freeAddr()
		b.serve(addr, flags...)
		jobs := b.jobs(addr)
		return figures{"pairs": b.rate("pairs", func(_, i int) {
			b.check(jobs.Write(b.ctx, Job{i, payload}))
			job, err := jobs.Take(b.ctx, tuple.Template{})
			b.check(err)
			b.expect(job.Payload == payload, "a job")
		})}
	}
}

// djinnTake times a take by field together with the write that puts the tuple back.
func djinnTake(b *bench) figures {
	const batch = 500
	addr := b.freeAddr()
	b.serve(addr, "--memory")
	jobs, got, loaded := b.jobs(addr), figures{}, 0
	for _, step := range []struct {
		figure string
		size   int
	}{{"small", 100_000}, {"large", 1_000_000}} {
		b.each((step.size-loaded)/batch, func(i int) {
			values := make([]Job, batch)
			for j := range values {
				values[j] = Job{loaded + i*batch + j, payload}
			}
			b.check(jobs.Write(b.ctx, values...))
		})
		loaded = step.size
		b.sleep(time.Second)
		got[step.figure], _ = b.latency(step.figure, func(i int) {
			want := Job{scatter(i, loaded), payload}
			job, err := jobs.Take(b.ctx, tuple.Template{}.And(tuple.Compare("frame", tuple.Equal, want.Frame)))
			b.check(err)
			b.expect(job == want, "a job")
			b.check(jobs.Write(b.ctx, job))
		})
	}
	return got
}

func djinnCluster(b *bench) figures {
	addrs := []string{b.freeAddr(), b.freeAddr(), b.freeAddr()}
	locators := []string{"--locator", strings.Join(addrs, ",")}
	b.serve(addrs[0], locators...)
	jobs := b.jobs(addrs...)
	for _, addr := range addrs[1:] {
		b.serve(addr, append(locators, "--join")...)
	}
	b.until(func() error {
		status := b.output(exec.CommandContext(b.ctx, b.build(djinnProgram), append(locators, "--iface", "lo", "cluster", "status")...))
		if strings.Count(status, "follower") != 2 {
			return errors.New("the cluster has not formed:\n" + status)
		}
		return nil
	})
	return b.measureWrites(func(i int) error { return jobs.Write(b.ctx, Job{i, payload}) }, func() int {
		n, err := jobs.Count(b.ctx)
		b.check(err)
		return n
	})
}

// measureWrites gives each write a number of its own, and checks that all were stored.
func (b *bench) measureWrites(write func(i int) error, count func() int) figures {
	var written atomic.Int64
	rate := b.rate("writes", func(_, _ int) { b.check(write(int(written.Add(1)))) })
	b.expect(count() == int(written.Load()), "the number of jobs stored")
	return figures{"writes": rate}
}

func (b *bench) startValkey(flags ...string) valkey.Client {
	addr := b.freeAddr()
	host, port, _ := net.SplitHostPort(addr)
	b.start("valkey-server", append([]string{"--bind", host, "--port", port, "--save", "", "--dir", b.tempDir()}, flags...)...)
	b.awaitPort(addr)
	client, err := valkey.NewClient(valkey.ClientOption{InitAddress: []string{addr}, DisableCache: true})
	b.check(err)
	b.cleanup(client.Close)
	return client
}

func (b *bench) push(client valkey.Client, i int) {
	b.check(client.Do(b.ctx, client.B().Lpush().Key("jobs").Element(valkey.BinaryString(encodeJob(i))).Build()).Error())
}

func valkeyMemory(b *bench) figures {
	client := b.startValkey()
	return figures{"pairs": b.rate("pairs", func(_, i int) {
		b.push(client, i)
		data, err := client.Do(b.ctx, client.B().Rpop().Key("jobs").Build()).AsBytes()
		b.check(err)
		b.decodeJob(data)
	})}
}

func valkeySynced(b *bench) figures {
	client := b.startValkey("--appendonly", "yes", "--appendfsync", "always")
	return figures{"pairs": b.rate("pairs", func(_, i int) {
		b.push(client, i)
		reply, err := client.Do(b.ctx, client.B().Brpop().Key("jobs").Timeout(10).Build()).AsStrSlice()
		b.check(err)
		b.decodeJob([]byte(reply[1]))
	})}
}

func jetStream(b *bench) figures {
	js, err := jetstream.New(b.dialNATS(b.startNATS(`jetstream { store_dir: "` + b.tempDir() + `", sync_interval: always }`)))
	b.check(err)
	stream, err := js.CreateStream(b.ctx, jetstream.StreamConfig{Name: "jobs", Retention: jetstream.WorkQueuePolicy})
	b.check(err)
	consumer, err := stream.CreateConsumer(b.ctx, jetstream.ConsumerConfig{Durable: "workers"})
	b.check(err)
	fetched := make(chan jetstream.Msg, callers)
	consuming, err := consumer.Consume(func(m jetstream.Msg) { fetched <- m })
	b.check(err)
	defer consuming.Stop()
	return figures{"pairs": b.rate("pairs", func(_, i int) {
		_, err := js.Publish(b.ctx, "jobs", encodeJob(i))
		b.check(err)
		select {
		case m := <-fetched:
			b.decodeJob(m.Data())
			b.check(m.DoubleAck(b.ctx))
		case <-b.ctx.Done():
		}
	})}
}
