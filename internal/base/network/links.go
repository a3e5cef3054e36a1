package network

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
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
	changed chan struct{}
}

// Watch follows the interfaces that Select picks, until Close. It takes only
// the Stack from ctx. Patterns that match nothing yet are no error.
func Watch(ctx context.Context, patterns []string) (*Links, error) {
	if err := CheckPatterns(patterns); err != nil {
		return nil, err
	}
	l := &Links{stack: From(ctx), patterns: slices.Clone(patterns), changed: make(chan struct{})}
	ifaces, err := l.list()
	if err != nil {
		return nil, fmt.Errorf("list network interfaces: %w", err)
	}
	l.ifaces = ifaces

	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	notices := make(chan struct{}, 1)
	l.workers.Go(func() {
		l.stack.NotifyChanges(ctx, func() {
			select {
			case notices <- struct{}{}:
			default:
			}
		})
	})
	l.workers.Go(func() { l.follow(ctx, ifaces, notices) })
	return l, nil
}

// Current returns the selected interfaces, which callers must not modify, and a
// channel that closes when they next differ. Changes within a second of each
// other count as one, and none waits longer than 1.5 s.
func (l *Links) Current() (ifaces []Interface, changed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ifaces, l.changed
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

func (l *Links) follow(ctx context.Context, latest []Interface, notices <-chan struct{}) {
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
		close(l.changed)
		l.ifaces, l.changed = ifaces, make(chan struct{})
	}
}
