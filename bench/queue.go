package main

import (
	"errors"
	"fmt"
	"hash/maphash"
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

var hashSeed = maphash.MakeSeed()

func (b *bench) jobs(addrs ...string) *space.Typed[Job] {
	jobs := space.Of[Job](b.join(addrs...).Space("jobs"))
	b.until(func() error { return jobs.Delete(b.ctx) })
	return jobs
}

// measureQueue times exchange, which puts in a job and takes any out, and checks that the jobs
// taken are those put in. Snapshots is nil for a server that takes none.
func (b *bench) measureQueue(figure string, snapshots func() string, exchange func(Job) Job) figures {
	hash := func(job Job) uint64 { return maphash.Comparable(hashSeed, job.Frame) }
	var unmatched atomic.Uint64
	op := func(_, i int) {
		job := Job{i, payload}
		unmatched.Add(hash(job) - hash(b.checked(exchange(job))))
	}
	var l load
	if snapshots == nil {
		l = b.rate(figure, op)
	} else {
		l = b.rateWithSnapshot(figure, snapshots, op)
	}
	b.expect(unmatched.Load() == 0, "a job was lost or taken twice")
	return figures{}.record(figure, l)
}

func (b *bench) writeAndTake(addr string) func(Job) Job {
	jobs := b.jobs(addr)
	return func(job Job) Job {
		b.check(jobs.Write(b.ctx, job))
		job, err := jobs.Take(b.ctx, tuple.Template{})
		b.check(err)
		return job
	}
}

func djinnMemory(b *bench) figures {
	addr, _ := b.serveOne("--memory")
	return b.measureQueue("pairs", nil, b.writeAndTake(addr))
}

func djinnSynced(b *bench) figures {
	addr, server := b.serveOne()
	return b.measureQueue("pairs", server.files(djinnSnapshots), b.writeAndTake(addr))
}

func djinnClaims(b *bench) figures {
	addr, server := b.serveOne()
	jobs := b.jobs(addr)
	return b.measureQueue("jobs", server.files(djinnSnapshots), func(job Job) Job {
		b.check(jobs.Write(b.ctx, job))
		claim, err := jobs.Claim(b.ctx, tuple.Template{})
		b.check(err)
		b.check(claim.Ack(b.ctx))
		return claim.Value
	})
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
	options := valkey.ClientOption{InitAddress: []string{b.reach(addr)}, DisableCache: true, ForceSingleClient: true}
	if b.roundTrip == 0 {
		// One connection, on which commands gather, doubles the rate in memory. Through the relay it gains nothing.
		options.PipelineMultiplex, options.MaxFlushDelay = -1, 20*time.Microsecond
	}
	client, err := valkey.NewClient(options)
	b.check(err)
	b.cleanup(client.Close)
	return client
}

// pushAndPop never finds the list empty, as each caller pushes first. The client pipelines the callers' commands.
func (b *bench) pushAndPop(client valkey.Client) func(Job) Job {
	return func(job Job) Job {
		b.check(client.Do(b.ctx, client.B().Lpush().Key("jobs").Element(b.encode(job)).Build()).Error())
		data, err := client.Do(b.ctx, client.B().Rpop().Key("jobs").Build()).AsBytes()
		b.check(err)
		return decode[Job](b, data)
	}
}

func valkeyMemory(b *bench) figures {
	return b.measureQueue("pairs", nil, b.pushAndPop(b.startValkey()))
}

func valkeySynced(b *bench) figures {
	client := b.startValkey("--appendonly", "yes", "--appendfsync", "always")
	finishedRewrites := func() string {
		info, err := client.Do(b.ctx, client.B().Info().Section("persistence").Build()).ToString()
		b.check(err)
		field := func(name string) float64 {
			_, rest, _ := strings.Cut(info, "\n"+name+":")
			value, _, _ := strings.Cut(rest, "\r")
			return b.parse(value)
		}
		return fmt.Sprint(field("aof_rewrites") - field("aof_rewrite_in_progress"))
	}
	return b.measureQueue("pairs", finishedRewrites, b.pushAndPop(client))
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
	return b.measureQueue("jobs", nil, func(job Job) Job {
		_, err := js.Publish(b.ctx, "jobs", b.encodeJob(job))
		b.check(err)
		select {
		case m := <-fetched:
			b.check(m.DoubleAck(b.ctx))
			return decode[Job](b, m.Data())
		case <-b.ctx.Done():
			return Job{}
		}
	})
}
