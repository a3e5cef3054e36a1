package main

import (
	"encoding/json"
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
		addrs, peers = append(addrs, "http://"+b.freeAddr()), append(peers, "http://"+b.freeAddr())
		cluster = append(cluster, fmt.Sprintf("m%d=%s", i, peers[i]))
	}
	for i := range members {
		servers = append(servers, b.start(b.build(etcdProgram), append([]string{
			"--name", fmt.Sprint("m", i), "--data-dir", b.tempDir(), "--log-level", "error", "--initial-cluster", strings.Join(cluster, ","),
			"--listen-client-urls", addrs[i], "--advertise-client-urls", addrs[i],
			"--listen-peer-urls", peers[i], "--initial-advertise-peer-urls", peers[i],
		}, flags...)...))
	}
	return addrs, servers
}

func (b *bench) dialEtcd(addr string) *etcd.Client {
	b.awaitPort(strings.TrimPrefix(addr, "http://"))
	client, err := etcd.New(etcd.Config{Endpoints: []string{addr}, Logger: zap.NewNop()})
	b.check(err)
	b.cleanup(func() { client.Close() })
	b.until(func() error {
		_, err := client.Get(b.ctx, "ready")
		return err
	})
	return client
}

func (s service) prefix() string { return "/services/" + s.Type + "/" }
func (s service) key() string    { return s.prefix() + s.ID.String() }

func (b *bench) etcdRegister(client *etcd.Client, s service) etcd.LeaseID {
	value, err := json.Marshal(s)
	b.check(err)
	lease, err := client.Grant(b.ctx, int64(longTerm/time.Second))
	b.check(err)
	_, err = client.Put(b.ctx, s.key(), string(value), etcd.WithLease(lease.ID))
	b.check(err)
	return lease.ID
}

func (b *bench) decodeService(value []byte) (s service) {
	b.check(json.Unmarshal(value, &s))
	b.expect(s.Notes == notes, "a result")
	return s
}

// etcdFind decodes what is under a key, and checks that n services pass.
func (b *bench) etcdFind(client *etcd.Client, key string, n int, pass func(service) bool, options ...etcd.OpOption) {
	reply, err := client.Get(b.ctx, key, options...)
	b.check(err)
	for _, kv := range reply.Kvs {
		if pass(b.decodeService(kv.Value)) {
			n--
		}
	}
	b.expect(n == 0, "the number of results")
}

func (b *bench) etcdCount(client *etcd.Client, prefix string) int {
	reply, err := client.Get(b.ctx, prefix, etcd.WithPrefix(), etcd.WithCountOnly())
	b.check(err)
	return int(reply.Count)
}

func etcdRegistry(b *bench) figures {
	addrs, _ := b.startEtcd(1, noSync)
	client, all := b.dialEtcd(addrs[0]), services(smallRegistry)
	leases := make([]etcd.LeaseID, len(all))
	b.each(len(all), func(i int) { leases[i] = b.etcdRegister(client, all[i]) })
	pick := func(i int) service { return all[scatter(i, len(all))] }

	got := figures{}
	got["byID"] = b.rate("byID", func(_, i int) { s := pick(i); b.etcdFind(client, s.key(), 1, s.same) })
	got["byAttributes"] = b.rate("byAttributes", func(_, i int) {
		s := pick(i)
		b.etcdFind(client, s.prefix(), perSelection, s.selects, etcd.WithPrefix())
	})
	got["byType"] = b.rate("byType", func(_, i int) { s := pick(i); b.etcdFind(client, s.prefix(), perType, s.sameType, etcd.WithPrefix()) })
	got["renew"] = b.etcdRenewals(client, leases)
	got["watch50"], got["watch99"] = b.etcdWatch(client, b.dialEtcd(addrs[0]))
	before := b.etcdCount(client, "/services/")
	got["register"] = b.each(registrations, func(i int) { b.etcdRegister(client, serviceOf(len(all)+i)) })
	b.expect(b.etcdCount(client, "/services/") == before+registrations, "the number of registrations")
	return got
}

// etcdRenewals has each caller send a batch down its own stream before it reads the answers.
func (b *bench) etcdRenewals(client *etcd.Client, leases []etcd.LeaseID) float64 {
	streams := make([]pb.Lease_LeaseKeepAliveClient, callers)
	for i := range streams {
		var err error
		streams[i], err = pb.NewLeaseClient(client.ActiveConnection()).LeaseKeepAlive(b.ctx)
		b.check(err)
	}
	return renewalBatch * b.rate("renew", func(caller, _ int) {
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

func (b *bench) etcdWatch(holder, watcher *etcd.Client) (p50, p99 float64) {
	changes := watcher.Watch(b.ctx, watchedService(0).prefix(), etcd.WithPrefix(), etcd.WithCreatedNotify())
	b.expect((<-changes).Created, "the start of a watch")
	return b.latency("watch", func(i int) {
		s := watchedService(i)
		b.etcdRegister(holder, s)
		events := (<-changes).Events
		b.expect(len(events) == 1 && b.decodeService(events[0].Kv.Value) == s, "an event")
	})
}

func etcdLarge(b *bench) figures {
	addrs, servers := b.startEtcd(1, noSync)
	client := b.dialEtcd(addrs[0])
	b.each(largeRegistry, func(i int) { b.etcdRegister(client, serviceOf(i)) })
	b.sleep(time.Second)
	return figures{"rss": servers[0].resident()}
}

func etcdCluster(b *bench) figures {
	addrs, _ := b.startEtcd(3)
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
	return b.measureWrites(func(i int) error {
		_, err := clients[leader].Put(b.ctx, fmt.Sprint("/jobs/", i), string(encodeJob(i)))
		return err
	}, func() int { return b.etcdCount(clients[leader], "/jobs/") })
}
