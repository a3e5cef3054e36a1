package service

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/djinn/djinn/events/bus"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/machine"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

// stepBytes is about the most that one step of the log delivers from the bus.
const stepBytes = 512 << 10

// readAhead is how many messages a relay holds beside those of its step. The bus daemon keeps the rest.
const readAhead = 64

var errResubscribed = errors.New("messages may have been missed: the store restarted, or changed its leader")

// followSubject delivers messages from the bus. The bus has no cursor that
// another leader could go on from, so every start but the first marks a gap.
func (r *relay) followSubject(ctx context.Context) error {
	client := bus.New(ctx, r.service.lookup.Finder(), r.service.logger)
	defer client.Close()
	sub, err := client.Subscribe(ctx, r.Source.Subject)
	if err != nil {
		return err
	}
	var gap []tuple.Tuple
	if r.Progress != (machine.RelayProgress{}) {
		gap = append(gap, machine.GapMessage(errResubscribed))
	}
	r.Progress = machine.RelayProgress{Started: true}
	if err := r.log(ctx, gap); err != nil {
		return err
	}

	var reading sync.WaitGroup
	defer reading.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	messages := make(chan tuple.Tuple, readAhead)
	reading.Go(func() {
		for message, err := range sub.Messages(ctx) {
			if err != nil && !errors.Is(err, bus.ErrMissed) {
				stop(err)
				return
			}
			_ = wake.Send(ctx, messages, messageOrGap(message, err)) // The subscription ends with ctx too.
		}
	})
	for {
		first, err := wake.ReceiveWhile(context.WithoutCancel(ctx), ctx, messages)
		if err != nil {
			return err
		}
		step := []tuple.Tuple{first}
		for size := first.Size(); len(messages) > 0 && len(step) <= readAhead && size < stepBytes; {
			step = append(step, <-messages)
			size += step[len(step)-1].Size()
		}
		if err := r.logInParts(ctx, step); err != nil {
			return err
		}
	}
}

// logInParts is log for messages that need not arrive together, so that a mailbox can fill up.
func (r *relay) logInParts(ctx context.Context, messages []tuple.Tuple) error {
	if len(messages) == 1 {
		return r.log(ctx, messages)
	}
	_, err := r.service.propose(ctx, command{Relay: &machine.RelayStep{Serial: r.Serial, Messages: messages, Progress: r.Progress}})
	if half := len(messages) / 2; errors.Is(err, fault.ErrLimit) {
		if err := r.logInParts(ctx, messages[:half]); err != nil {
			return err
		}
		return r.logInParts(ctx, messages[half:])
	} else if err != nil {
		return fmt.Errorf("%w: %w", errNotLogged, err)
	}
	return nil
}

func messageOrGap(message bus.Message, loss error) tuple.Tuple {
	if loss != nil {
		return machine.GapMessage(loss)
	}
	var t tuple.Tuple
	var fields tuple.Value
	err := message.Decode(&fields)
	if err == nil {
		t, err = tuple.New(wire.BusMessageType, tuple.Fields{
			"subject": message.Subject, "reply": message.Reply, "source": message.Source.String(), "seq": message.Seq, "fields": fields,
		})
	}
	if err != nil {
		return machine.GapMessage(fmt.Errorf("a message on %s could not be kept: %w", message.Subject, err))
	}
	return t
}
