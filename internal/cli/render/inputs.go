package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

// A Source is where a template's lookups and values come from.
type Source interface {
	// Items is [lookup.Client.Watch].
	Items(ctx context.Context, template lookup.Template) iter.Seq2[lookup.Event, error]
	// Values is [space.WatchValues].
	Values(ctx context.Context, spaceName string) iter.Seq2[[]space.Value, error]
	// ConfirmNone returns nil if a server that every holder has had time to reach has no match.
	// Otherwise it says why not, with [ErrWarming] if that time has yet to pass, and
	// with [fault.ErrDenied] if the ACL could be hiding matches.
	ConfirmNone(ctx context.Context, template lookup.Template) error
}

// ErrWarming says that a server has just started, and may not have heard from every holder.
var ErrWarming = errors.New("the server has only just started")

// ErrNoServer says that there was nobody to ask.
var ErrNoServer = errors.New("no server is in reach to confirm that (see --allow-empty)")

// errWaiting marks an input that is not known yet.
var errWaiting = fault.Errorf(lookup.ErrNoRegistrar, "waiting")

// reopenPause is the least time between two starts of a watch that keeps failing.
const reopenPause = 5 * time.Second

// inputs follows what a template reads. A watch starts when the template first asks for it, and ends when it no longer does.
type inputs struct {
	ctx        context.Context
	source     Source
	allowEmpty bool
	changed    wake.Signal
	running    sync.WaitGroup

	// What follows belongs to the goroutine that renders.
	watches map[string]*watch
	// nothingToLose says that the output holds no earlier result, which a new lookup could empty.
	nothingToLose bool
	// doubts say which inputs of the last rendering were held at an earlier state.
	doubts []string
}

// A watch is the state of one lookup, or of one space's values.
type watch struct {
	stop   context.CancelFunc
	opened time.Time
	used   bool
	// believed is the result that the template last got, once known is set.
	believed []lookup.Item
	known    bool
	// hidden says of the types of lost items whether the ACL has been found to hide them.
	hidden map[string]bool

	mu     sync.Mutex
	synced bool
	err    error
	items  map[uuid.UUID]lookup.Item
	lost   map[uuid.UUID]lostItem
	// stale says that nobody answers for some of the items.
	stale bool
	// saidGoodbye says that the last item to go was withdrawn by its holder, which no outage brings about.
	saidGoodbye bool
	values      map[string]tuple.Value
	// wiped says that values are those from before the store came back without them.
	wiped bool
}

func (in *inputs) functions() template.FuncMap {
	return template.FuncMap{"find": in.find, "addrs": in.addrs, "ipaddrs": in.ipAddrs, "value": in.value, "values": in.values}
}

// execute renders t, and then drops the watches that it has no more use for.
func (in *inputs) execute(t *template.Template) (string, error) {
	in.doubts = nil
	for _, w := range in.watches {
		w.used = false
	}
	var text strings.Builder
	if err := t.Execute(&text, nothing{}); err != nil {
		return "", explain(err)
	}
	maps.DeleteFunc(in.watches, func(_ string, w *watch) bool {
		if !w.used {
			w.stop()
		}
		return !w.used
	})
	return text.String(), nil
}

func (in *inputs) close() {
	for _, w := range in.watches {
		w.stop()
	}
	in.running.Wait()
}

// open returns the watch called key once it has synced. Follow feeds it, and after its error a later call starts afresh.
func (in *inputs) open(key string, follow func(context.Context, *watch) error) (*watch, error) {
	w := in.watches[key]
	if w == nil {
		ctx, stop := context.WithCancel(in.ctx)
		w = &watch{stop: stop, opened: time.Now(), items: map[uuid.UUID]lookup.Item{}, lost: map[uuid.UUID]lostItem{}, values: map[string]tuple.Value{}}
		in.watches[key] = w
		in.running.Go(func() {
			err := follow(ctx, w)
			if ctx.Err() == nil {
				in.update(w, func() { w.err = err })
			}
		})
	}
	w.used = true
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.err != nil:
		if time.Since(w.opened) >= reopenPause {
			w.stop()
			delete(in.watches, key)
		}
		return nil, w.err
	case !w.synced:
		return nil, fault.Errorf(errWaiting, "nobody has answered for %s", key)
	}
	return w, nil
}

func (in *inputs) update(w *watch, change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if change(); w.synced || w.err != nil {
		in.changed.Notify()
	}
}

func (in *inputs) find(args ...string) ([]Item, error) {
	query, err := cli.ParseQuery(args)
	template := query.Items()
	if err := cmp.Or(err, template.Err()); err != nil {
		return nil, err
	}
	if len(args) == 0 || args[0] == "" {
		return nil, fault.Invalidf("give a type or a condition, as in: find \"web\"")
	}
	w, err := in.open("services "+template.String(), func(ctx context.Context, w *watch) error {
		for event, err := range in.source.Items(ctx, template) {
			if err != nil {
				return err
			}
			in.update(w, func() { w.applyEvent(event) })
		}
		return ctx.Err()
	})
	if err == nil {
		err = in.believe(w, template)
	}
	if err != nil {
		return nil, err
	}
	return collect.Map(w.believed, func(item lookup.Item) Item { return newItem(item, asIs) }), nil
}

func (w *watch) applyEvent(event lookup.Event) {
	switch event.Kind {
	case lookup.Synced:
		w.synced, w.stale = true, false
	case lookup.Stale:
		w.stale = true
	case lookup.Added, lookup.Changed:
		w.items[event.ID] = event.Item
		delete(w.lost, event.ID)
	case lookup.Removed:
		if delete(w.items, event.ID); event.Reason == lookup.Lost {
			w.lost[event.ID] = lostItem{event.Item, time.Now()}
		}
		w.saidGoodbye = !heldByServer(event.Item) && (event.Reason == lookup.Cancelled || event.Reason == lookup.Unmatched)
	}
}

// Order sorts items by type, name and ID.
func Order(a, b lookup.Item) int {
	return cmp.Or(slices.Compare(a.Types, b.Types), strings.Compare(a.Name, b.Name), slices.Compare(a.ID[:], b.ID[:]))
}

func (in *inputs) addrs(args ...string) ([]string, error) {
	return in.findAddrs(args, func(item Item) string { return item.Addr })
}

func (in *inputs) ipAddrs(args ...string) ([]string, error) { return in.findAddrs(args, Item.IPAddr) }

// findAddrs returns the address of each match that has one, sorted and without repeats.
func (in *inputs) findAddrs(args []string, addrOf func(Item) string) ([]string, error) {
	items, err := in.find(args...)
	addrs := collect.Map(items, addrOf)
	slices.Sort(addrs)
	return slices.DeleteFunc(slices.Compact(addrs), func(addr string) bool { return addr == "" }), err
}

func (in *inputs) values(spaceName string) (map[string]any, error) {
	w, err := in.open("the values of "+spaceName, func(ctx context.Context, w *watch) error {
		afterGap := false
		for changes, err := range in.source.Values(ctx, spaceName) {
			if err != nil && !errors.Is(err, events.ErrMissed) {
				return err
			}
			in.update(w, func() { w.applyValues(changes, afterGap) })
			afterGap = err != nil
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.wiped {
		in.doubts = append(in.doubts, fmt.Sprintf("the store came back with no values in %s, so the last ones stay until one is set", spaceName))
	}
	values := map[string]any{}
	for name, value := range w.values {
		values[name] = plain(value, asIs)
	}
	return values, nil
}

// applyValues keeps the values if they all vanish in an outage, as those of a store in memory do.
func (w *watch) applyValues(changes []space.Value, afterGap bool) {
	if w.synced = true; len(changes) == 0 {
		return
	}
	next := map[string]tuple.Value{}
	if !w.wiped {
		maps.Copy(next, w.values)
	}
	for _, change := range changes {
		if next[change.Name] = change.Value; change.Version == 0 {
			delete(next, change.Name)
		}
	}
	if w.wiped = afterGap && len(next) == 0; !w.wiped {
		w.values = next
	}
}

func (in *inputs) value(spaceName, name string, fallback ...any) (any, error) {
	if len(fallback) > 1 {
		return nil, fault.Invalidf("value takes a space, a name and at most one default")
	}
	values, err := in.values(spaceName)
	value, isSet := values[name]
	switch {
	case err != nil || isSet:
		return value, err
	case len(fallback) == 1:
		return fallback[0], nil
	}
	return nil, fault.Errorf(space.ErrNoMatch, "%s has no value %q: set it, or give a default after its name", spaceName, name)
}
