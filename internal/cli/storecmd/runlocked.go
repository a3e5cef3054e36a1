package storecmd

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/child"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/reserve"
	"github.com/djinn/djinn/space"
)

// A holding is a [space.Lock] or a [reserve.Reservation].
type holding interface {
	Token() uint64
	Done() <-chan struct{}
	Err() error
	Remaining() time.Duration
}

// A heldLock has a margin: with two margins left of its lease the child is asked
// to end, and with one it is killed.
type heldLock struct {
	holding
	release func(context.Context) error
	title   string // such as "the lock scope"
	margin  time.Duration
}

func (l heldLock) safeFor() time.Duration { return l.Remaining() - 2*l.margin }

func (l heldLock) lost(cause error) error {
	return fault.Errorf(leasing.ErrExpired, "lost %s: %v", l.title, cmp.Or(cause, errors.New("it could not be renewed in time")))
}

func (l heldLock) unlock(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lookup.DefaultTimeout)
	defer cancel()
	return l.release(ctx)
}

func runLocked(ctx context.Context, lock heldLock, command child.Command) error {
	ctx, stop := cli.UntilSignal(ctx, syscall.SIGHUP, syscall.SIGQUIT) // so that a late one does not prevent the unlocking
	defer stop()
	for lock.safeFor() <= 0 { // A lock that was granted late is about to be renewed.
		select {
		case <-lock.Done():
			return lock.lost(lock.Err())
		case <-time.After(lock.margin / 10):
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	token := strconv.FormatUint(lock.Token(), 10)
	command.Env = append(command.Env, "DJINN_FENCE="+token, client.HeldVariable+"="+strings.TrimSpace(os.Getenv(client.HeldVariable)+" "+token))
	process, err := child.Start(command)
	if err != nil {
		return err
	}
	if !lock.outlasts(process) {
		return lock.stop(ctx, process, command.Grace)
	}
	if err := lock.unlock(ctx); errors.Is(err, leasing.ErrUnknownLease) {
		return lock.lost(err)
	} else if err != nil {
		cli.Note("%s stays until its lease runs out: %v", lock.title, err)
	}
	return cli.EndLike(process.Wait())
}

// outlasts waits until process exits, and reports false as soon as the lock is no longer safe.
func (l heldLock) outlasts(process *child.Process) bool {
	for {
		remaining := l.Remaining()
		if l.Err() != nil || remaining <= 2*l.margin || process.Overdue() {
			return false
		}
		process.KillAfter(remaining - l.margin)
		select {
		case <-process.Done():
			// This process may have been stopped.
			return l.Remaining() > 0 && !process.Overdue()
		case <-l.Done():
		case <-time.After(min(l.safeFor(), l.margin)):
		}
	}
}

// stop ends a process whose lock is no longer safe, and says why.
func (l heldLock) stop(ctx context.Context, process *child.Process, grace time.Duration) error {
	cause := l.Err()
	// The store keeps the lock from others meanwhile, and the kill that outlasts has set comes before that ends.
	if leaseRuns := fault.IsAny(cause, space.ErrRevoked, reserve.ErrGone); !leaseRuns {
		grace = l.Remaining() - l.margin
	}
	if process.Overdue() {
		grace = 0
	}
	process.Stop(grace)
	// If the store has spoken it is in reach, and the next holder need not wait for the lease.
	if cause = cmp.Or(cause, l.Err()); fault.IsAny(cause, leasing.ErrUnknownLease, reserve.ErrGone) {
		if err := l.unlock(ctx); errors.Is(err, space.ErrRevoked) {
			cause = err
		}
	}
	return l.lost(cause)
}
