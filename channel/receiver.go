package channel

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/channel/internal/listing"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// handoverTime is how long a receiver that is leaving and its senders wait for
// each other, to settle which messages it took.
const handoverTime = time.Second

// A Receiver is the receiving end of a channel. It is safe for concurrent use.
type Receiver struct {
	end
	messages chan []byte
	dedup    *deduplicator // Of a reliable channel.
	port     *udpPort      // Of a datagram channel.
}

// Listen opens the receiving end of the channel called name, taking over from
// any earlier one. It waits until a registrar is in reach; ctx bounds only that.
func Listen(ctx context.Context, client *lookup.Client, name string, kind Kind, options ...Option) (*Receiver, error) {
	if kind != Reliable && kind != Datagram {
		return nil, fault.Invalidf("a channel is %s or %s, not %q", Reliable, Datagram, kind)
	}
	r := new(Receiver)
	if err := r.init(client, name, options); err != nil {
		return nil, err
	}
	if err := r.start(ctx, kind); err != nil {
		r.finish()
		return nil, fmt.Errorf("listen on channel %q: %w", name, err)
	}
	r.running.Go(func() {
		newer := func(item lookup.Item) bool { return listing.Compare(item, r.listed.Item()) > 0 }
		if successor, err := r.awaitNewest(r.ctx, newer); err == nil {
			r.stop(fmt.Errorf("%w %q, on %q", ErrReplaced, r.name, listing.Of(successor).Device))
		}
		r.finish()
	})
	return r, nil
}

func (r *Receiver) start(ctx context.Context, kind Kind) error {
	if err := r.receivers.Synced(ctx); err != nil {
		return err
	}
	methods := remote.Methods{"Open": remote.Func(r.open).Doc("Says where datagrams go.")}
	if kind == Reliable {
		r.messages = make(chan []byte)
		r.dedup = newDeduplicator(r.ctx, r.messages)
		methods["Put"] = remote.Func(r.put).Doc("Delivers numbered messages.")
	} else {
		r.messages = make(chan []byte, datagramBacklog)
		r.port = newUDPPort(r.ctx, r.client.Interfaces(), r.messages)
	}
	previous, _ := r.newest()
	channel := listing.Channel{Kind: string(kind), Generation: listing.Of(previous).Generation + 1}
	// A server that is down may bring back an earlier receiver, which no peer can tell of.
	if registrars, _ := r.client.Finder().Current(); len(registrars) == 0 {
		channel.Generation = max(channel.Generation, network.From(r.ctx).WallClock().UnixMilli())
	}
	return r.register(ctx, listing.Receiver, channel, lookup.Handler(methods))
}

func (r *Receiver) open(ctx context.Context, request openRequest) (openReply, error) {
	if err := secure.Allow(ctx, secure.Write, r.name); err != nil || r.port == nil {
		return openReply{}, err
	}
	return r.port.invite(request.Host)
}

func (r *Receiver) put(ctx context.Context, request putRequest) (putReply, error) {
	if err := secure.Allow(ctx, secure.Write, r.name); err != nil {
		return putReply{}, err
	}
	return r.dedup.put(ctx, request)
}

func (r *Receiver) finish() {
	if r.dedup != nil {
		r.dedup.settle()
	}
	if r.port != nil {
		r.port.close()
	}
	r.release()
}

// Receive waits for the next message. On a reliable channel, a message counts
// as taken only when Receive returns it. The errors [ErrClosed] and
// [ErrReplaced] are final.
func (r *Receiver) Receive(ctx context.Context) ([]byte, error) {
	if err := context.Cause(r.ctx); err != nil {
		return nil, err
	}
	return wake.ReceiveWhile(ctx, r.ctx, r.messages)
}

// ID returns the ID of the receiver's item in lookup.
func (r *Receiver) ID() uuid.UUID { return r.listed.ID() }

// SetAttributes replaces the tuples that the option [Attributes] gave.
func (r *Receiver) SetAttributes(ctx context.Context, attributes ...tuple.Tuple) error {
	err := r.listed.Update(ctx, func(item *lookup.Item) {
		item.Attributes = append(tuple.Of(listing.Of(*item)), attributes...)
	})
	return cmp.Or(context.Cause(r.ctx), err)
}

// Close takes the receiver out of lookup. It first tells reliable senders
// exactly what it took, for up to a second, so that a successor gets the rest.
func (r *Receiver) Close() error {
	r.stop(ErrClosed)
	r.running.Wait()
	return nil
}
