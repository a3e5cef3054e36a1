// Package channel gives devices directed, named links.
//
// One device calls [Listen], which puts the receiving end in lookup under a
// lease. Others call [Dial] with the same name, and from then on data flows
// directly. If the receiver moves, restarts or is replaced, senders follow it.
//
// Packages abp and ring run protocols over channels, and [Faulty] makes a link
// misbehave so that a protocol can be put to the test.
package channel

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/djinn/djinn/channel/internal/listing"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// A Kind is what a channel promises. The receiver chooses it.
type Kind string

const (
	// Reliable delivers each sender's messages once and in order, through lost
	// connections. What a crashed receiver had not confirmed goes to its successor.
	Reliable Kind = "reliable"
	// Datagram sends each message as one UDP datagram, which may be lost,
	// duplicated or overtaken.
	Datagram Kind = "datagram"
)

// The largest messages, in bytes.
const (
	MaxMessageSize  = 1 << 20
	MaxDatagramSize = 8 << 10
)

const maxNameSize = 255

var (
	// ErrClosed means that this end, or its node, was closed.
	ErrClosed = remote.ErrClosed
	// ErrReplaced means that a newer receiver has taken the channel's name.
	ErrReplaced = fault.New("channel-replaced", "a newer receiver took over the channel")
)

// An Option describes an end of a channel.
type Option func(*listing.Options)

// Device names the device at this end, for listings and the dashboard. The
// default is the host's name.
func Device(name string) Option { return func(o *listing.Options) { o.Device = name } }

// Lease sets how long an end stays in lookup after its device has died. Zero
// means lookup's default.
func Lease(term time.Duration) Option { return func(o *listing.Options) { o.Lease = term } }

// Attributes adds tuples to this end's item.
func Attributes(attributes ...tuple.Tuple) Option {
	return func(o *listing.Options) { o.Attributes = append(o.Attributes, attributes...) }
}

// An end is what a Sender and a Receiver have in common: a registration, a view
// of the channel's receivers, and a lifetime.
type end struct {
	client    *lookup.Client
	name      string
	options   listing.Options
	template  lookup.Template // Of the receivers.
	receivers *lookup.Cache
	listed    *lookup.Registration
	// ctx carries the client's network and keys. Its cause is why the end stopped.
	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup
}

func (e *end) init(client *lookup.Client, name string, options []Option) (err error) {
	switch {
	case len(name) > maxNameSize:
		return fault.Limit("channel name size", len(name), maxNameSize)
	case name == "" || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fault.Invalidf("the channel name %q must be text, not empty and with no control characters", name)
	}
	e.client, e.name, e.template = client, name, listing.Receivers("Channel", name)
	for _, option := range options {
		option(&e.options)
	}
	if e.options.Only != uuid.Nil {
		e.template = e.template.WithID(e.options.Only)
	}
	if e.receivers, err = client.NewCache(e.template, lookup.SyncAlone()); err != nil {
		return err
	}
	e.ctx, e.stop = context.WithCancelCause(client.Context(context.Background()))
	return nil
}

// register puts the end in lookup. It stops if that registration ends.
func (e *end) register(ctx context.Context, serviceType string, channel listing.Channel, how ...lookup.RegisterOption) (err error) {
	channel.Name, channel.Device = e.name, cmp.Or(e.options.Device, network.From(e.ctx).Hostname())
	if e.options.Lease != 0 {
		how = append(how, lookup.Lease(e.options.Lease))
	}
	item := lookup.Item{Types: []string{serviceType}, Name: e.name, Attributes: append(tuple.Of(channel), e.options.Attributes...)}
	if e.listed, err = e.client.Register(ctx, item, append(how, lookup.RandomID())...); err != nil {
		return err
	}
	e.running.Go(func() {
		if wake.On(e.ctx, e.listed.Done()) == nil {
			e.stop(cmp.Or(e.listed.Err(), ErrClosed))
		}
	})
	return nil
}

// newest returns the receiver that counts, if lookup has any.
func (e *end) newest() (lookup.Item, bool) {
	// A condition takes two spellings of one number to be equal, but names are text.
	items := slices.DeleteFunc(e.receivers.Lookup(lookup.Template{}), func(item lookup.Item) bool { return item.Name != e.name })
	if len(items) == 0 {
		return lookup.Item{}, false
	}
	return slices.MaxFunc(items, listing.Compare), true
}

// awaitNewest waits until the receiver that counts is one that matches, and returns it.
func (e *end) awaitNewest(ctx context.Context, match func(lookup.Item) bool) (lookup.Item, error) {
	for {
		changed := e.receivers.Changed()
		if newest, ok := e.newest(); ok && match(newest) {
			return newest, nil
		}
		if err := wake.On(ctx, changed); err != nil {
			return lookup.Item{}, err
		}
	}
}

// release takes the end out of lookup.
func (e *end) release() {
	e.stop(ErrClosed)
	if e.listed != nil {
		e.listed.Close()
	}
	e.receivers.Close()
}

// openRequest is the argument of the method Open, which a sender calls on each
// new connection. Host is the IP address at which it reached the receiver.
type openRequest struct{ Host string }

type openReply struct {
	// Port is where datagrams go. Token starts each one, which keeps out those
	// meant for an earlier user of the port.
	Port  uint16 `djinn:"port,omitempty"`
	Token []byte
	// Key seals datagrams where the group has no key in common.
	Key []byte
}

// putRequest is the argument of the method Put. A sender numbers its messages
// from 0, and First is also its word that it has seen all earlier ones taken.
type putRequest struct {
	Sender   string
	First    int64
	Messages [][]byte
}

// putReply gives the number of the first message that was not taken.
type putReply struct {
	Next    int64
	Closing bool `djinn:"closing,omitempty"`
}
