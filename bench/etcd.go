package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	etcd "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// noSync matches a registrar, which saves held items behind the reply.
const noSync = "--unsafe-no-fsync"

func (b *bench) startEtcd(members int, flags ...string) (addrs []string, servers []*process) {
	var peers, cluster []string
	for i := range members {
		addrs, peers = append(addrs, b.freeAddr()), append(peers, "http://"+b.freeAddr())
		cluster = append(cluster, fmt.Sprintf("m%d=%s", i, peers[i]))
	}
	for i := range members {
		dir := b.tempDir()
		servers = append(servers, b.start(b.build(etcdProgram), append([]string{
			"--name", fmt.Sprint("m", i), "--data-dir", dir, "--log-level", "error", "--initial-cluster", strings.Join(cluster, ","),
			"--listen-client-urls", "http://" + addrs[i], "--advertise-client-urls", "http://" + addrs[i],
			"--listen-peer-urls", peers[i], "--initial-advertise-peer-urls", peers[i],
		}, flags...)...))
		servers[i].dir = dir
	}
	return addrs, servers
}

func (b *bench) dialEtcd(addr string) *etcd.Client {
	b.awaitPort(addr)
	client, err := etcd.New(etcd.Config{Endpoints: []string{addr}, Logger: zap.NewNop()})
	b.check(err)
	b.cleanup(func() { client.Close() })
	b.until(func() error {
		_, err := client.Get(b.ctx, "ready")
		return err
	})
	return client
}

// Keys are laid out for the queries, so that each is one range that holds only its results.
func (s service) typePrefix() string      { return "/services/" + s.Type + "/" }
func (s service) selectionPrefix() string { return s.typePrefix() + s.Zone + "/" + s.Tier + "/" }
func (s service) key() string             { return s.selectionPrefix() + s.ID.String() }

func (b *bench) etcdGrant(client *etcd.Client) etcd.LeaseID {
	lease, err := client.Grant(b.ctx, int64(longTerm/time.Second))
	b.check(err)
	return lease.ID
}

// etcdHolder returns a function that registers services under one shared lease.
func (b *bench) etcdHolder(client *etcd.Client) func(service) {
	lease := etcd.WithLease(b.etcdGrant(client))
	return func(s service) {
		_, err := client.Put(b.ctx, s.key(), b.encode(s), lease)
		b.check(err)
	}
}

// etcdFind decodes what is under a key, and checks that it is n services which each pass.
func (b *bench) etcdFind(client *etcd.Client, key string, n int, pass func(service) bool, options ...etcd.OpOption) {
	reply, err := client.Get(b.ctx, key, append(options, etcd.WithSerializable())...)
	b.check(err)
	b.expect(len(reply.Kvs) == n, "the number of results")
	for _, kv := range reply.Kvs {
		s := decode[service](b, kv.Value)
		b.expect(s.Notes == notes && pass(s), "a result")
	}
}

func (b *bench) etcdCount(client *etcd.Client, prefix string) int {
	reply, err := client.Get(b.ctx, prefix, etcd.WithPrefix(), etcd.WithCountOnly())
	b.check(err)
	return int(reply.Count)
}

func etcdRegistry(b *bench) figures {
	addrs, _ := b.startEtcd(1, noSync)
	direct, all := b.dialEtcd(addrs[0]), services(smallRegistry)
	register := b.etcdHolder(direct)
	b.preload(len(all), func(i int) { register(all[i]) })
	client, got := b.dialEtcd(b.reach(addrs[0])), figures{}
	pick := func(i int) service { return all[scatter(i, len(all))] }

	got.record("byID", b.rate("byID", func(_, i int) { s := pick(i); b.etcdFind(client, s.key(), 1, s.same) }))
	if b.roundTrip == 0 {
		got.record("byAttributes", b.rate("byAttributes", func(_, i int) {
			s := pick(i)
			b.etcdFind(client, s.selectionPrefix(), perSelection, s.selects, etcd.WithPrefix())
		}))
		got.record("byType", b.rate("byType", func(_, i int) {
			s := pick(i)
			b.etcdFind(client, s.typePrefix(), perType, s.sameType, etcd.WithPrefix())
		}))
		got.record("renew", b.etcdRenewals(client))
		got["watch50"], got["watch99"] = b.etcdWatch(b.etcdHolder(client), direct)
	}
	return got.record("register", b.measureRegistering(b.etcdHolder(client), func() int { return b.etcdCount(direct, "/services/") }))
}

// etcdRenewals has each caller send a batch down its own stream before it reads the answers.
func (b *bench) etcdRenewals(client *etcd.Client) load {
	leases := make([]etcd.LeaseID, smallRegistry)
	b.preload(len(leases), func(i int) { leases[i] = b.etcdGrant(client) })
	streams := make([]pb.Lease_LeaseKeepAliveClient, callers)
	for i := range streams {
		var err error
		streams[i], err = pb.NewLeaseClient(client.ActiveConnection()).LeaseKeepAlive(b.ctx)
		b.check(err)
	}
	return b.renewals(func(caller int) {
		for _, id := range leases[caller*renewalBatch:][:renewalBatch] {
			b.check(streams[caller].Send(&pb.LeaseKeepAliveRequest{ID: int64(id)}))
		}
		for range renewalBatch {
			reply, err := streams[caller].Recv()
			b.check(err)
			b.expect(reply.TTL > 0, "a renewal")
		}
	})
}

func (b *bench) etcdWatch(register func(service), watcher *etcd.Client) (p50, p99 float64) {
	changes := watcher.Watch(b.ctx, watchedService(0).typePrefix(), etcd.WithPrefix(), etcd.WithCreatedNotify())
	b.expect((<-changes).Created, "the start of a watch")
	return b.latency("watch", func(i int) {
		s := watchedService(i)
		register(s)
		events := (<-changes).Events
		b.expect(len(events) == 1 && decode[service](b, events[0].Kv.Value) == s, "an event")
	})
}

func etcdLarge(b *bench) figures {
	b.serverEnv = []string{sameGOGC}
	addrs, servers := b.startEtcd(1, noSync)
	register := b.etcdHolder(b.dialEtcd(addrs[0]))
	b.preload(largeRegistry, func(i int) { register(serviceOf(i)) })
	b.sleep(time.Second)
	return figures{"rss": servers[0].resident(), "anonymous": servers[0].anonymous()}
}

func etcdCluster(b *bench) figures {
	addrs, servers := b.startEtcd(3)
	var clients []*etcd.Client
	for _, addr := range addrs {
		clients = append(clients, b.dialEtcd(addr))
	}
	leader := slices.IndexFunc(clients, func(client *etcd.Client) bool {
		status, err := client.Status(b.ctx, client.Endpoints()[0])
		b.check(err)
		return status.Leader == status.Header.MemberId
	})
	b.expect(leader >= 0, "the leader")
	return b.measureWrites(servers[leader].files("member/snap/*.snap"), func(i int) error {
		_, err := clients[leader].Put(b.ctx, fmt.Sprint("/jobs/", i), b.encode(Job{i, payload}))
		return err
	}, func() int { return b.etcdCount(clients[leader], "/jobs/") })
}
