package peer

import (
	"context"
	cryptorand "crypto/rand"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/internal/discovery/wire"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/join"
	"github.com/djinn/djinn/remote"
)

const (
	// answerAfter is how long a registrar may be missing, from the node's start or its loss, before the node answers.
	answerAfter = 200 * time.Millisecond
	// answerSpread keeps the nodes that lose one registrar from all announcing at once.
	answerSpread = 100 * time.Millisecond
	// answerOverlap is how long a peer goes on after a registrar appears, so that its watchers have found that too.
	answerOverlap = 5 * time.Second
	// listenRetry is the pause after a port could not be opened.
	listenRetry = 5 * time.Second
)

// A Standby answers for a Joiner's items whenever no registrar is in reach.
// At other times it has no socket, and sends nothing.
type Standby struct {
	Network *Network
	Joiner  *join.Joiner
	// Links are the interfaces at which to listen.
	Links func() (*network.Links, error)
}

// Run works until ctx ends. Watchers are sent the last changes before it returns.
func (s Standby) Run(ctx context.Context) {
	earliest := s.Network.started.Add(answerAfter)
	for ctx.Err() == nil {
		if s.Network.awaitOutage(ctx) {
			earliest = time.Now().Add(answerAfter + rand.N(answerSpread))
		}
		if holding, changed := s.Joiner.Holding(); !holding {
			_ = wake.On(ctx, changed) // the loop checks
		} else if !s.Network.absentAt(ctx, earliest) {
			continue
		} else if err := s.answer(ctx); err != nil && ctx.Err() == nil {
			s.Network.logger.Warn("cannot answer as a peer, so items wait for a server", "err", err)
			wake.Within(ctx, listenRetry, nil)
		}
	}
}

// answer serves the items for one spell.
func (s Standby) answer(ctx context.Context) error {
	n := s.Network
	spell := spell{began: n.outlook(), overlap: answerOverlap}
	if spell.began.Endpoint == nil {
		return nil
	}
	links, err := s.Links()
	if err != nil {
		return err
	}
	listener, err := network.Listen(ctx, links, 0)
	if err != nil {
		return err
	}
	const runLength = 16                                  // 80 random bits
	run := strings.ToLower(cryptorand.Text()[:runLength]) // Each host that hears a name folds its case.
	self := Description{Run: run, Host: network.From(ctx).Hostname(), Groups: spell.began.Groups}
	items := newTable(n.credentials.Judge(n.credentials.Self()), n.logger)
	server := remote.NewServer(ctx, remote.ServerConfig{MaxConnections: MaxReaders, Logger: n.logger})
	defer server.Close()
	server.Handle(catalog.Service, items.methods(), remote.Methods{
		methodDescribe: remote.Func(func(context.Context, struct{}) (Description, error) {
			now := self
			_, now.Items = items.listing()
			return now, nil
		}).Inline(),
	})
	server.Serve(listener)
	defer items.end()
	announced := announcement{endpoint: spell.began.Endpoint, self: self, port: uint16(listener.Addr().(*net.TCPAddr).Port)}
	defer announced.withdraw(0)
	defer s.Joiner.SetMirror(nil)

	n.logger.Debug("no registrar is in reach; answering as a peer", "port", announced.port)
	defer n.logger.Debug("no longer answering as a peer")
	_, rulesChanged := items.self.Rules(secure.Register)
	s.Joiner.SetMirror(items)
	for ctx.Err() == nil {
		o, now := n.outlook(), time.Now()
		holding, holdingChanged := s.Joiner.Holding()
		if over := spell.over(o, now); !holding || over && (spell.interrupted(o) || s.Joiner.Answered()) {
			return nil
		} else if over {
			spell.endsAt = now.Add(time.Second)
		}
		subtypes, _ := items.listing()
		if err := announced.update(subtypes); err != nil {
			return err
		}
		select {
		case <-items.relist:
		case <-rulesChanged:
			_, rulesChanged = items.self.Rules(secure.Register)
			s.Joiner.SetMirror(items)
		case <-holdingChanged:
		case <-o.Changed:
		case <-at(now, spell.endsAt):
		case <-ctx.Done():
		}
	}
	return nil
}

// An announcement is a peer's DNS-SD instances: one, unless it has more subtypes than one can carry.
type announcement struct {
	endpoint  *dnssd.Endpoint
	self      Description
	port      uint16
	published []*dnssd.Publication
}

func (a *announcement) update(subtypes []string) error {
	count := 0
	for some := range slices.Chunk(subtypes, dnssd.MaxSubtypes) {
		const hostLength = 32
		in := dnssd.Instance{
			Name: fmt.Sprintf("%s %s-%d", dnssd.Clip(a.self.Host, hostLength), a.self.Run, count),
			Type: wire.PeerType, Subtypes: some, Port: a.port, Text: a.self.text(), Unique: true,
		}
		if count++; count <= len(a.published) {
			if err := a.published[count-1].Update(in); err != nil {
				return err
			}
			continue
		}
		publication, err := a.endpoint.Publish(in)
		if err != nil {
			return err
		}
		a.published = append(a.published, publication)
	}
	a.withdraw(count)
	return nil
}

// withdraw says goodbye for all but the first keep instances.
func (a *announcement) withdraw(keep int) {
	for _, publication := range a.published[keep:] {
		publication.Close()
	}
	a.published = a.published[:keep]
}
