package network

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/wake"
)

// A burst of changes is published once it has been quiet for settleQuiet, or
// has lasted settleLimit.
const (
	settleQuiet = time.Second
	settleLimit = 1500 * time.Millisecond
)

// Links follows the interfaces that a set of patterns selects.
type Links struct {
	stack    Stack
	patterns []string
	stop     context.CancelFunc
	workers  sync.WaitGroup

	mu      sync.Mutex // guards the fields below
	ifaces  []Interface
	changed wake.Broadcast
}

// Watch follows the interfaces that Select picks, until Close. It takes only
// the Stack from ctx. Patterns that match nothing yet are no error.
func Watch(ctx context.Context, patterns []string) (*Links, error) {
	if err := CheckPatterns(patterns); err != nil {
		return nil, err
	}
	l := &Links{stack: From(ctx), patterns: slices.Clone(patterns)}
	ifaces, err := l.list()
	if err != nil {
		return nil, fmt.Errorf("list network interfaces: %w", err)
	}
	l.ifaces = ifaces

	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	notices := wake.NewSignal()
	l.workers.Go(func() { l.stack.NotifyChanges(ctx, notices.Notify) })
	l.workers.Go(func() { l.debounce(ctx, ifaces, notices) })
	return l, nil
}

// Current returns the selected interfaces, which callers must not modify, and a
// channel that closes when they next differ. Changes within a second of each
// other count as one, and none waits longer than 1.5 s.
func (l *Links) Current() (ifaces []Interface, changed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ifaces, l.changed.Next()
}

// Follow calls apply whenever the interfaces change, until ctx ends. It also does
// so when the channel that apply last returned is ready, for work that failed.
// It starts by waiting for changed, which came from Current, or for retry.
func (l *Links) Follow(ctx context.Context, changed <-chan struct{}, retry <-chan time.Time, apply func([]Interface) (retry <-chan time.Time)) {
	for {
		select {
		case <-changed:
		case <-retry:
		case <-ctx.Done():
			return
		}
		var ifaces []Interface
		ifaces, changed = l.Current()
		retry = apply(ifaces)
	}
}

// Restricted reports whether Watch was given patterns.
func (l *Links) Restricted() bool { return len(l.patterns) > 0 }

// Close stops following. Current keeps its last answer, and its channel stays open.
func (l *Links) Close() {
	l.stop()
	l.workers.Wait()
}

func (l *Links) list() ([]Interface, error) {
	all, err := l.stack.Interfaces()
	return Select(all, l.patterns), err
}

func (l *Links) debounce(ctx context.Context, latest []Interface, notices <-chan struct{}) {
	var retry, quiet, limit <-chan time.Time
	look := func() {
		ifaces, err := l.list()
		if err != nil {
			retry = time.After(settleQuiet)
		} else if !slices.EqualFunc(ifaces, latest, Interface.equal) {
			latest, quiet = ifaces, time.After(settleQuiet)
			if limit == nil {
				limit = time.After(settleLimit)
			}
		}
	}
	settle := func() {
		quiet, limit = nil, nil
		l.publish(latest)
	}
	for {
		select {
		case <-notices:
			look()
		case <-retry:
			look()
		case <-quiet:
			settle()
		case <-limit:
			settle()
		case <-ctx.Done():
			return
		}
	}
}

func (l *Links) publish(ifaces []Interface) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.EqualFunc(ifaces, l.ifaces, Interface.equal) {
		l.ifaces = ifaces
		l.changed.Notify()
	}
}
