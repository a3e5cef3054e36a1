package main

import (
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

// djinnSnapshots matches the finished snapshots in a state directory.
const djinnSnapshots = "*/store/snapshots/*[0-9]"

func (b *bench) jobs(addrs ...string) *space.Typed[Job] {
	jobs := space.Of[Job](b.join(addrs...).Space("jobs"))
	b.until(func() error { return jobs.Delete(b.ctx) })
	return jobs
}

func (b *bench) writeAndTake(addr string) func(caller, i int) {
	jobs := b.jobs(addr)
	return func(_, i int) {
		b.check(jobs.Write(b.ctx, Job{i, payload}))
		job, err := jobs.Take(b.ctx, tuple.Template{})
		b.check(err)
		b.checked(job)
	}
}

func djinnMemory(b *bench) figures {
	addr, _ := b.serveOne("--memory")
	return figures{}.record("pairs", b.rate("pairs", b.writeAndTake(addr)))
}

func djinnSynced(b *bench) figures {
	addr, server := b.serveOne()
	return figures{}.record("pairs", b.rateWithSnapshot("pairs", server.files(djinnSnapshots), b.writeAndTake(addr)))
}

func djinnClaims(b *bench) figures {
	addr, server := b.serveOne()
	jobs := b.jobs(addr)
	return figures{}.record("jobs", b.rateWithSnapshot("jobs", server.files(djinnSnapshots), func(_, i int) {
		b.check(jobs.Write(b.ctx, Job{i, payload}))
		claim, err := jobs.Claim(b.ctx, tuple.Template{})
		b.check(err)
		b.checked(claim.Value)
		b.check(claim.Ack(b.ctx))
	}))
}

// djinnTake times a take by field together with the write that puts the tuple back.
func djinnTake(b *bench) figures {
	const batch = 500
	addr, _ := b.serveOne("--memory")
	jobs, got, loaded := b.jobs(addr), figures{}, 0
	for _, step := range []struct {
		figure string
		size   int
	}{{"small", 100_000}, {"large", 1_000_000}} {
		b.preload((step.size-loaded)/batch, func(i int) {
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
	first := b.serve(addrs[0], locators...)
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
	return b.measureWrites(first.files(djinnSnapshots), func(i int) error { return jobs.Write(b.ctx, Job{i, payload}) }, func() int {
		n, err := jobs.Count(b.ctx)
		b.check(err)
		return n
	})
}

// measureWrites gives each write a number of its own, and checks that all were stored.
func (b *bench) measureWrites(snapshots func() string, write func(i int) error, count func() int) figures {
	var written atomic.Int64
	l := b.rateWithSnapshot("writes", snapshots, func(_, _ int) { b.check(write(int(written.Add(1)))) })
	b.expect(count() == int(written.Load()), "the number of jobs stored")
	return figures{}.record("writes", l)
}

func (b *bench) startValkey(flags ...string) valkey.Client {
	addr := b.freeAddr()
	host, port, _ := net.SplitHostPort(addr)
	b.start("valkey-server", append([]string{"--bind", host, "--port", port, "--save", "", "--dir", b.tempDir()}, flags...)...)
	b.awaitPort(addr)
	client, err := valkey.NewClient(valkey.ClientOption{InitAddress: []string{b.reach(addr)}, DisableCache: true, ForceSingleClient: true})
	b.check(err)
	b.cleanup(client.Close)
	return client
}

// pushAndPop never finds the list empty, as each caller pushes first. The client pipelines the callers' commands.
func (b *bench) pushAndPop(client valkey.Client) func(caller, i int) {
	return func(_, i int) {
		b.check(client.Do(b.ctx, client.B().Lpush().Key("jobs").Element(b.encode(Job{i, payload})).Build()).Error())
		data, err := client.Do(b.ctx, client.B().Rpop().Key("jobs").Build()).AsBytes()
		b.check(err)
		b.decodeJob(data)
	}
}

func valkeyMemory(b *bench) figures {
	return figures{}.record("pairs", b.rate("pairs", b.pushAndPop(b.startValkey())))
}

func valkeySynced(b *bench) figures {
	client := b.startValkey("--appendonly", "yes", "--appendfsync", "always")
	lastRewrite := func() string {
		info, err := client.Do(b.ctx, client.B().Info().Section("persistence").Build()).ToString()
		b.check(err)
		_, rest, _ := strings.Cut(info, "aof_last_rewrite_time_sec:")
		seconds, _, _ := strings.Cut(rest, "\r")
		return seconds // -1 until the first has finished
	}
	return figures{}.record("pairs", b.rateWithSnapshot("pairs", lastRewrite, b.pushAndPop(client)))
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
	return figures{}.record("jobs", b.rate("jobs", func(_, i int) {
		_, err := js.Publish(b.ctx, "jobs", b.encodeJob(Job{i, payload}))
		b.check(err)
		select {
		case m := <-fetched:
			b.decodeJob(m.Data())
			b.check(m.DoubleAck(b.ctx))
		case <-b.ctx.Done():
		}
	}))
}
