package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/machine"
	"github.com/djinn/djinn/internal/store/raftlog"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// One write of a move ends once it has this many tuples, or bytes.
const moveTuples, moveBytes = 1000, 1 << 20

// load reads r's data into state.
func (r *retiree) load(ctx context.Context, state *machine.Machine) (*storeContents, error) {
	if err := wake.Send(ctx, r.reading, struct{}{}); err != nil {
		return nil, err
	}
	defer func() { <-r.reading }()
	if r.dir == "" {
		return raftlog.Load(state, bytes.NewReader(r.snapshot))
	}
	return raftlog.Salvage(state, r.dir)
}

func (r *retiree) backup(ctx context.Context, w io.Writer) error {
	contents, err := r.load(ctx, machine.NewMachine())
	if err != nil {
		return err
	}
	return contents.Write(w)
}

func (r *retiree) progress(ctx context.Context) (uint64, error) {
	state := machine.NewMachine()
	_, err := r.load(ctx, state)
	return state.Serial(), err
}

// move writes to another store the tuples of r that it has never had.
func (h *Host) move(ctx context.Context, r *retiree, to uuid.UUID) (moved admin.Moved, err error) {
	ctx = h.config.Client.Context(ctx)
	origins, err := admin.Ask[[]machine.Origin](ctx, admin.Store{Client: h.config.Client, Name: to.String()}, admin.MethodOrigins)
	if errors.Is(err, remote.ErrNoMethod) {
		return moved, errors.New("the leader of the store that is to take them runs an older Djinn; upgrade it first")
	} else if err != nil {
		return moved, err
	}
	state := machine.NewMachine()
	contents, err := r.load(ctx, state)
	if err != nil {
		return moved, err
	}
	contents.Reseed(raftlog.Identity{Name: r.Name}) // which ends claims and open transactions
	stores := client.NewPool(ctx, h.config.Client)
	defer stores.Close()
	mv := mover{from: state, to: stores.Client(to.String()), register: fmt.Sprintf("djinn.moved.%s.%d", r.Store, r.Epoch)}
	leftovers := state.Leftovers(origins)
	for _, space := range slices.Sorted(maps.Keys(leftovers)) {
		n, err := mv.moveSpace(ctx, space, leftovers[space])
		if moved.Tuples += n; err != nil {
			return moved, fmt.Errorf("after %d tuples, at %q: %w", moved.Tuples, space, err)
		}
		moved.Before += len(leftovers[space]) - n
	}
	return moved, nil
}

// A mover writes each tuple once, however often it is interrupted or run: a register
// of the receiving space holds the last serial number, and changes in the same step.
type mover struct {
	from     *machine.Machine
	to       *client.Client
	register string
}

func (mv mover) moveSpace(ctx context.Context, space string, left []machine.Leftover) (moved int, err error) {
	if err := mv.makeMailbox(ctx, space); err != nil {
		return 0, err
	}
	for {
		reply, err := mv.to.Query(ctx, wire.Op{Kind: wire.Get, Space: space, Name: mv.register})
		if err != nil {
			return moved, err
		}
		var mark wire.Register
		if registers := reply.More().Registers; len(registers) > 0 {
			mark = registers[0]
		}
		done, _ := mark.Value.Int()
		for len(left) > 0 && left[0].Serial <= uint64(done) {
			left = left[1:]
		}
		if len(left) == 0 {
			return moved, nil
		}
		op := nextWrite(space, left)
		last, _ := tuple.ValueOf(int64(left[len(op.Tuples)-1].Serial)) // Any integer is a value.
		op.Registers = []wire.RegisterStep{{Name: mv.register, IfVersion: &mark.Version, Set: true, Value: last}}
		switch _, err := mv.to.Do(ctx, op); {
		case err == nil:
			moved += len(op.Tuples)
		case !errors.Is(err, wire.ErrConflict):
			return moved, err
		}
	}
}

// nextWrite takes from the front of left what fits in one write, whose tuples share a term and a delay.
func nextWrite(space string, left []machine.Leftover) wire.Op {
	op, size := wire.Op{Kind: wire.Write, Space: space, Term: wholeSeconds(left[0].Term)}, 0
	if op.Term > 0 {
		op.Lease = wire.NewLeaseID()
	}
	if op.Delay = wholeSeconds(left[0].Delay); op.Delay > 0 {
		op.Kind = wire.Schedule
	}
	for _, l := range left {
		if len(op.Tuples) == moveTuples || size >= moveBytes || wholeSeconds(l.Term) != op.Term || wholeSeconds(l.Delay) != op.Delay {
			break
		}
		op.Tuples, size = append(op.Tuples, l.Tuple), size+l.Tuple.Size()
	}
	return op
}

// wholeSeconds rounds a term up, so that neighbours can share one and none ends early.
func wholeSeconds(term time.Duration) time.Duration {
	if term > leasing.Forever-time.Second {
		return leasing.Forever
	}
	return (term + time.Second - 1).Truncate(time.Second)
}

// makeMailbox creates the mailbox that space belongs to, if it is one and the other store lacks it.
func (mv mover) makeMailbox(ctx context.Context, space string) error {
	if !strings.HasPrefix(space, wire.MailboxPrefix) {
		return nil
	}
	describe := wire.Op{Kind: wire.Mailboxes, Space: space}
	if _, err := mv.to.Query(ctx, describe); !errors.Is(err, wire.ErrNoMailbox) {
		return err
	}
	reply, err := mv.from.Query(ctx, &describe)
	for _, box := range reply.More().Mailboxes {
		_, err = mv.to.Do(ctx, wire.Op{Kind: wire.Create, Space: space, Max: box.Capacity, Lease: wire.NewLeaseID(), Term: wholeSeconds(box.Remaining)})
	}
	return err
}
