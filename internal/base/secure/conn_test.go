package secure

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/testkit/memnet"
)

// connect joins the hosts "client" and "server", and returns the first error that the client sees.
func connect(t *testing.T, lan *memnet.Network, client, server *Credentials) (dialled, accepted net.Conn, err error) {
	serverCtx, clientCtx := With(lan.Host("server").Context(t.Context()), server), With(lan.Host("client").Context(t.Context()), client)
	listener := must(network.From(serverCtx).Listen(serverCtx, ":1"))
	defer listener.Close()
	rawDialled := must(network.From(clientCtx).Dial(clientCtx, "server:1"))
	rawAccepted := must(listener.Accept())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if accepted, _ = Server(serverCtx, rawAccepted); accepted == nil {
			rawAccepted.Close()
		} else {
			_, _ = accepted.Write([]byte{1})
		}
	}()
	if dialled, err = Client(clientCtx, rawDialled); err == nil {
		_, err = io.ReadFull(dialled, make([]byte, 1))
	}
	<-done
	return dialled, accepted, err
}

func TestWhoCanConnect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, site, other := NewKey(), NewKey(), newSite(), newSite()
		alice, hub := issue(site, Identity{Name: "alice"}), issue(site, Identity{Name: "hub", Server: true})
		stranger := issue(other, Identity{Name: "alice"})
		brief := string(must(site.Issue(Identity{Name: "guest"}, time.Now(), time.Hour)))
		time.Sleep(2 * time.Hour)
		for name, c := range map[string]struct{ client, server, reason string }{
			"same key":           {listing(a), listing(a), ""},
			"in mid-rotation":    {listing(a, b), listing(b, a), ""},
			"same CA":            {alice, hub, ""},
			"wrong key":          {listing(a), listing(b), "wrong key: the peer uses key " + b.Fingerprint()},
			"key not accepted":   {listing(a, b), listing(b), "does not accept this side's key " + a.Fingerprint()},
			"key to CA":          {listing(a), hub, "the peer has a certificate"},
			"CA to key":          {alice, listing(a), "the peer has a shared key"},
			"server of other CA": {alice, stranger, "unknown authority"},
			"client of other CA": {stranger + string(certificatePEM(site.certificate.Raw)), hub, `does not accept the certificate of "alice"`},
			"expired client":     {brief, hub, "lasts until 2000-01-01"},
			"expired server":     {alice, brief, "expired"},
		} {
			_, accepted, err := connect(t, memnet.New(), load(t, c.client), load(t, c.server))
			if c.reason == "" && err != nil ||
				c.reason != "" && (accepted != nil || !errors.Is(err, fault.ErrDenied) || !strings.Contains(err.Error(), c.reason)) {
				t.Errorf("%s: got %v, want %q", name, err, c.reason)
			}
		}
	})
}

func TestCertificateWithoutItsPrivateKeyProvesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := NewKey()
		member, copier := load(t, listing(key)), load(t, listing(key))
		copier.current.Load().certificate.PrivateKey = newGroupKey(NewKey()).private
		if _, accepted, _ := connect(t, memnet.New(), copier, member); accepted != nil {
			t.Error("the server accepted it")
		}
		if _, _, err := connect(t, memnet.New(), member, copier); err == nil {
			t.Error("the client accepted it")
		}
	})
}

func TestEachSideLearnsTheOtherWithAClockAt1970(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site, key := newSite(), listing(NewKey())
		alice, hub := Identity{Name: "alice"}, Identity{Name: "hub", Server: true}
		aliceFile := issue(site, alice)
		time.Sleep(year / 2)
		for _, c := range []struct {
			clientFile, serverFile string
			client, server         Identity
		}{{key, key, Identity{Server: true}, Identity{Server: true}}, {aliceFile, issue(site, hub), alice, hub}} {
			for _, unset := range []string{"client", "server"} {
				lan := memnet.New()
				lan.Host(unset).StepClock(time.Until(time.Unix(0, 0)))
				dialled, accepted, err := connect(t, lan, load(t, c.clientFile), load(t, c.serverFile))
				if err != nil || PeerOf(dialled) != c.server || PeerOf(accepted) != c.client {
					t.Fatalf("got %v and %v: %v", PeerOf(dialled), PeerOf(accepted), err)
				}
				if version := dialled.(*Conn).ConnectionState().Version; version != tls.VersionTLS13 {
					t.Errorf("spoke %s", tls.VersionName(version))
				}
			}
		}
	})
}

func TestProofCannotBeReflectedOrMovedToAnotherConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, fresh := NewKey(), NewKey()
		server, member := load(t, listing(old, fresh)), load(t, listing(old, fresh))
		memberEnd, fromMember, _ := connect(t, memnet.New(), member, server)
		thiefEnd, fromThief, _ := connect(t, memnet.New(), FromKey(old), server)
		reload(t, member, listing(fresh))
		reload(t, server, listing(fresh))
		proof := memberEnd.(*Conn).NewProof()
		fromMember.(*Conn).AcceptProof(proof)
		fromThief.(*Conn).AcceptProof(proof)
		fromThief.(*Conn).AcceptProof(fromThief.(*Conn).NewProof())

		must(memberEnd.Write([]byte{1}))
		must(thiefEnd.Write([]byte{1}))
		if _, err := fromMember.Read(make([]byte, 1)); err != nil {
			t.Errorf("the member's connection gave %v", err)
		}
		if n, err := fromThief.Read(make([]byte, 1)); n != 0 || !errors.Is(err, fault.ErrDenied) {
			t.Errorf("the withdrawn key's connection gave %d bytes, %v", n, err)
		}
	})
}

func TestStrangersCannotCrowdDenialsOutOfTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		files := Files{Key: tempFile(t, issue(newSite(), Identity{Name: "hub"})), ACL: tempFile(t, "")}
		c := must(Load(files, slog.New(slog.NewTextHandler(&log, nil))))
		for range 150 {
			near, far := net.Pipe()
			go func() { _, _ = far.Write([]byte{0}) }()
			if _, err := Server(With(t.Context(), c), near); !errors.Is(err, ErrNoKey) {
				t.Fatalf("got %v", err)
			}
		}
		alice := context.WithValue(t.Context(), callerKey{}, &Caller{Identity: Identity{Name: "alice"}, credentials: c})
		if Allow(alice, Read, "jobs") == nil || !strings.Contains(log.String(), "who=alice") {
			t.Error("the denial was not logged")
		}
	})
}
