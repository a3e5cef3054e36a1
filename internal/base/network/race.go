package network

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"time"
)

// stagger is each address's head start, the default of RFC 8305 §5.
const stagger = 250 * time.Millisecond

// DialFirst races TCP connections to addrs. See Race.
func DialFirst(ctx context.Context, addrs []string) (net.Conn, error) {
	return Race(ctx, addrs, From(ctx).Dial)
}

// Race dials addrs in order, each 250 ms after the one before or as soon as one
// fails, and returns the first success. Later successes are closed.
//
// The context given to dial ends when Race returns, so dial must give up when
// it ends, and what dial returns must outlive it. Race's error names every
// address with its cause, and errors.Is sees each cause.
func Race[C io.Closer](ctx context.Context, addrs []string, dial func(ctx context.Context, addr string) (C, error)) (C, error) {
	var none C
	if len(addrs) == 0 {
		return none, errors.New("no address to dial")
	}
	if err := ctx.Err(); err != nil {
		return none, newRaceError(addrs, make([]error, len(addrs)), err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	type outcome struct {
		index int
		conn  C
		err   error
	}
	outcomes := make(chan outcome)
	attempt := func(index int) {
		conn, err := dial(ctx, addrs[index])
		select {
		case outcomes <- outcome{index, conn, err}:
		case <-ctx.Done():
			if err == nil {
				conn.Close()
			}
		}
	}

	causes := make([]error, len(addrs))
	for started, failed := 0, 0; failed < len(addrs); {
		var next <-chan time.Time
		if started < len(addrs) {
			go attempt(started)
			started++
			next = time.After(stagger)
		}
		select {
		case <-next:
		case o := <-outcomes:
			if o.err == nil {
				return o.conn, nil
			}
			causes[o.index] = o.err
			failed++
		case <-ctx.Done():
			return none, newRaceError(addrs, causes, ctx.Err())
		}
	}
	return none, newRaceError(addrs, causes, nil)
}

type raceError struct {
	text   string
	causes []error
}

// newRaceError blames unfinished for each address that has no cause of its own.
func newRaceError(addrs []string, causes []error, unfinished error) error {
	var parts []string
	previous := ""
	for i, addr := range addrs {
		if causes[i] == nil {
			causes[i] = unfinished
		}
		cause := strings.TrimPrefix(causes[i].Error(), "dial tcp "+addr+": ")
		if last := len(parts) - 1; last >= 0 && cause == previous { // Neighbours share a cause.
			parts[last] = strings.TrimSuffix(parts[last], ": "+cause) + ", " + addr + ": " + cause
		} else {
			parts, previous = append(parts, addr+": "+cause), cause
		}
	}
	return &raceError{"dial " + strings.Join(parts, "; "), causes}
}

func (e *raceError) Error() string   { return e.text }
func (e *raceError) Unwrap() []error { return e.causes }
