package lookup_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

const term = 10 * time.Second

var printers = lookup.Type("printer")

func onSite(t *testing.T, test func(t *testing.T, s *site.Site)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, site.New(t)) })
}

// pass lets time go by in the bubble, and everything settle.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func printer(name string, attributes ...string) lookup.Item {
	tuples, err := tuple.ParseAttributes(attributes...)
	if err != nil {
		panic(err)
	}
	return lookup.Item{Types: []string{"printer"}, Name: name, Attributes: tuples}
}

func register(t *testing.T, node *djinn.Node, item lookup.Item, options ...lookup.RegisterOption) *lookup.Registration {
	t.Helper()
	registration, err := node.Register(t.Context(), item, options...)
	if err != nil {
		t.Fatalf("registering %s: %v", item.Name, err)
	}
	return registration
}

func find(t *testing.T, node *djinn.Node, template lookup.Template) []lookup.Item {
	t.Helper()
	items, err := node.Lookup(t.Context(), template)
	if err != nil {
		t.Fatalf("looking up %v: %v", template, err)
	}
	return items
}

func wantNames(t *testing.T, items []lookup.Item, want ...string) {
	t.Helper()
	var names []string
	for _, item := range items {
		names = append(names, item.Name)
	}
	if !slices.Equal(names, want) {
		t.Fatalf("got items %q, want %q", names, want)
	}
}

func wantError(t *testing.T, err, kind error, phrases ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %v", err, kind)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("error %q does not say %q", err, phrase)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// whoAreYou answers with a fixed name.
func whoAreYou(name string) lookup.RegisterOption {
	return lookup.Handler(remote.Methods{"Who": remote.Func(func(context.Context, struct{}) (string, error) { return name, nil })})
}

func wantAnswer(t *testing.T, target remote.Target, want string) {
	t.Helper()
	if got, err := remote.Call[string](t.Context(), target, "Who", nil, remote.Idempotent); err != nil || got != want {
		t.Fatalf("the call reached %q (%v), want %q", got, err, want)
	}
}

// A recorder collects the events of a watch.
type recorder struct {
	t      *testing.T
	mu     sync.Mutex
	events []lookup.Event
}

func watch(t *testing.T, node *djinn.Node, template lookup.Template) *recorder {
	r := &recorder{t: t}
	go func() {
		for event, err := range node.Watch(t.Context(), template) {
			if err != nil {
				return
			}
			r.mu.Lock()
			r.events = append(r.events, event)
			r.mu.Unlock()
		}
	}()
	pass(100 * time.Millisecond)
	return r
}

// take returns the events since the last call.
func (r *recorder) take() []lookup.Event {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	events := r.events
	r.events = nil
	return events
}

func describe(events []lookup.Event) (lines []string) {
	for _, e := range events {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s %s", e.Kind, e.Item.Name, e.Reason)))
	}
	return lines
}

func (r *recorder) want(lines ...string) {
	r.t.Helper()
	if got := describe(r.take()); !slices.Equal(got, lines) {
		r.t.Fatalf("got events %q, want %q", got, lines)
	}
}

// wantItemEvents ignores order, and the events about the watch itself.
func (r *recorder) wantItemEvents(lines ...string) {
	r.t.Helper()
	got := describe(slices.DeleteFunc(r.take(), func(e lookup.Event) bool { return e.Kind == lookup.Stale || e.Kind == lookup.Synced }))
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(lines))) {
		r.t.Fatalf("got events %q, want %q", got, lines)
	}
}
