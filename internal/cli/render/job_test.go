package render

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

// A rig is the Source and the Output of a job, and records what the job does.
type rig struct {
	t      *testing.T
	job    Job
	events chan lookup.Event
	values chan []space.Value // nil is a gap
	reload chan os.Signal

	mu               sync.Mutex
	text             string
	doubt, cmdErr    error
	writes, commands int
	watches          int
	notes            []string
}

func newRig(t *testing.T, template string) *rig {
	r := &rig{t: t, events: make(chan lookup.Event, 8), values: make(chan []space.Value, 8), reload: make(chan os.Signal, 1)}
	r.job = Job{
		Template: filepath.Join(t.TempDir(), "t"), Marker: filepath.Join(t.TempDir(), "pending"),
		Source: r, Output: r, Reload: r.reload, Debounce: time.Second, MaxWait: 5 * time.Second,
		OnChange: func() (err error) {
			r.locked(func() { r.commands, err = r.commands+1, r.cmdErr })
			return err
		},
		Note: func(format string, args ...any) {
			r.locked(func() { r.notes = append(r.notes, fmt.Sprintf(format, args...)) })
		},
	}
	r.save(template)
	return r
}

func (r *rig) save(template string) {
	if err := os.WriteFile(r.job.Template, []byte(template), 0o600); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) start() {
	var running sync.WaitGroup
	r.t.Cleanup(running.Wait)
	running.Go(func() {
		if err := r.job.Run(r.t.Context()); !errors.Is(err, context.Canceled) {
			r.t.Errorf("the job ended: %v", err)
		}
	})
}

func (r *rig) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func feed[T any](ctx context.Context, r *rig, from chan T, yield func(T) bool) {
	r.locked(func() { r.watches++ })
	defer r.locked(func() { r.watches-- })
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case next := <-from:
			if !yield(next) {
				return
			}
		}
	}
}

func (r *rig) Items(ctx context.Context, _ lookup.Template) iter.Seq2[lookup.Event, error] {
	return func(yield func(lookup.Event, error) bool) {
		feed(ctx, r, r.events, func(event lookup.Event) bool { return yield(event, nil) })
	}
}

func (r *rig) Values(ctx context.Context, _ string) iter.Seq2[[]space.Value, error] {
	return func(yield func([]space.Value, error) bool) {
		feed(ctx, r, r.values, func(changes []space.Value) bool {
			if changes == nil {
				return yield(nil, events.ErrMissed)
			}
			return yield(changes, nil)
		})
	}
}

func (r *rig) ConfirmNone(context.Context, lookup.Template) (err error) {
	r.locked(func() { err = r.doubt })
	return err
}

func (r *rig) IsEmpty() (empty bool) {
	r.locked(func() { empty = r.text == "" })
	return empty
}

func (r *rig) Replace(text string) (changed bool, _ error) {
	r.locked(func() {
		if changed = text != r.text; changed {
			r.text, r.writes = text, r.writes+1
		}
	})
	return changed, nil
}

func (r *rig) send(kind lookup.EventKind, name string, reason lookup.Reason) {
	item := lookup.Item{ID: uuid.NewMD5(uuid.Nil, []byte(name)), Types: []string{"web"}, Name: name}
	r.events <- lookup.Event{Kind: kind, ID: item.ID, Item: item, Reason: reason}
}

// after checks the output, and how often it has been written and the command run, once d has passed.
func (r *rig) after(d time.Duration, text string, writes, commands int) {
	r.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.text != text+"\n" || r.writes != writes || r.commands != commands {
		r.t.Fatalf("got %q, %d writes and %d commands; want %q, %d and %d", r.text, r.writes, r.commands, text, writes, commands)
	}
}

func (r *rig) noted(words ...string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.EqualFunc(r.notes, words, strings.Contains) {
		r.t.Errorf("the notes are %q, want %q", r.notes, words)
	}
}

const names = `{{range find "web"}}{{.Name}}{{else}}none{{end}}`

func TestChangesAreDebouncedButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, names)
		r.start()
		r.send(lookup.Added, "b", "")
		r.send(lookup.Synced, "", "")
		r.after(0, "b", 1, 1)
		r.send(lookup.Added, "c", "")
		r.after(900*time.Millisecond, "b", 1, 1)
		r.send(lookup.Added, "a", "")
		r.after(900*time.Millisecond, "b", 1, 1)
		r.after(100*time.Millisecond, "abc", 2, 2)

		r.send(lookup.Changed, "a", "")
		r.after(time.Minute, "abc", 2, 2)

		for range 8 {
			r.send(lookup.Added, "d", "")
			r.after(600*time.Millisecond, "abc", 2, 2)
		}
		r.send(lookup.Changed, "d", "")
		r.after(200*time.Millisecond, "abcd", 3, 3)
	})
}

func TestOnlyATrulyEmptyResultEmptiesTheOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, names)
		r.text, r.doubt = "earlier\n", errors.New("no server")
		r.start()
		r.send(lookup.Synced, "", "")
		r.after(time.Minute, "earlier", 0, 0)
		r.send(lookup.Added, "a", "")
		r.after(0, "a", 1, 1)
		r.send(lookup.Removed, "a", lookup.Expired)
		r.after(time.Hour, "a", 1, 1)
		r.locked(func() { r.doubt = nil })
		r.after(time.Second, "none", 2, 2)

		r.locked(func() { r.doubt = ErrWarming })
		r.send(lookup.Added, "b", "")
		r.after(time.Minute, "b", 3, 3)
		r.send(lookup.Removed, "b", lookup.Cancelled)
		r.after(time.Second, "none", 4, 4)
		r.noted("so far, but no server", "the last matches stay")
	})
}

func TestANewLookupInAnOutageEmptiesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, names)
		r.doubt = ErrWarming
		r.start()
		r.send(lookup.Added, "a", "")
		r.send(lookup.Synced, "", "")
		r.after(0, "a", 1, 1)
		r.send(lookup.Stale, "", "")
		r.after(time.Minute, "a", 1, 1)
		r.noted("no server is in reach")

		r.save(strings.Replace(names, `"web"`, `"web" "name?"`, 1))
		r.reload <- syscall.SIGHUP
		synctest.Wait()
		r.send(lookup.Synced, "", "") // One for each watch.
		r.send(lookup.Synced, "", "")
		r.after(time.Minute, "a", 1, 1)
		r.locked(func() { r.doubt = nil })
		r.after(time.Second, "none", 2, 2)
	})
}

func TestValuesOutlastAStoreThatComesBackEmpty(t *testing.T) {
	set := func(name string, n int) space.Value {
		value, _ := tuple.ValueOf(n)
		return space.Value{Name: name, Value: value, Version: 1}
	}
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, `{{value "s" "a" 0}} {{range $name, $v := values "s"}}{{$name}}={{$v}}{{end}}`)
		r.start()
		r.values <- []space.Value{set("b", 2), set("a", 1)}
		r.after(0, "1 a=1b=2", 1, 1)
		r.values <- nil
		r.values <- []space.Value{{Name: "a"}, {Name: "b"}}
		r.after(time.Hour, "1 a=1b=2", 1, 1)
		r.values <- []space.Value{set("a", 3)}
		r.after(2*time.Second, "3 a=3", 2, 2)
		r.values <- nil
		r.values <- []space.Value{} // Nothing had changed.
		r.after(time.Hour, "3 a=3", 2, 2)
		r.values <- []space.Value{{Name: "a"}}
		r.after(2*time.Second, "0 ", 3, 3)
	})
}

func TestAFailedCommandIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "fixed")
		r.cmdErr = errors.New("nginx exited with status 1")
		r.start()
		r.after(0, "fixed", 1, 1)
		r.after(7*time.Second, "fixed", 1, 4)
		r.locked(func() { r.cmdErr = nil })
		r.after(time.Hour, "fixed", 1, 5)
		r.noted("status 1")
	})
}

func TestALaterRunMakesUpForAFailedCommand(t *testing.T) {
	r := newRig(t, "fixed")
	for _, want := range []error{errors.New("nginx exited with status 1"), nil, nil} {
		r.cmdErr = want
		if err := r.job.Once(t.Context(), 0); !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	if r.writes != 1 || r.commands != 2 {
		t.Errorf("%d writes and %d commands, want 1 and 2", r.writes, r.commands)
	}
}

func TestAFaultyTemplateLeavesTheOutputAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, `{{range find "web"}}{{.Label}}{{else}}none{{end}}`)
		r.start()
		r.send(lookup.Synced, "", "")
		r.after(0, "none", 1, 1)
		r.send(lookup.Added, "a", "")
		r.after(time.Minute, "none", 1, 1)
		for _, template := range []string{"{{if 1}}", "", "plain"} {
			r.after(0, "none", 1, 1)
			r.save(template)
			r.reload <- syscall.SIGHUP
			synctest.Wait()
		}
		r.after(0, "plain", 2, 2)
		r.noted("t:1:22: at <.Label>", "{{end}} is missing", "is empty")
		if r.watches != 0 {
			t.Error("a watch outlived its use")
		}
	})
}

func TestTemplatesAsPeopleSaveThem(t *testing.T) {
	for _, saved := range []string{"a\n{{1}}\n", "\ufeffa\r\n{{1}}\r\n", "a\n{{1}}", "a\r{{1}}\r", "\xff\xfea\x00\r\x00\n\x001\x00"} {
		r := newRig(t, saved)
		if err := r.job.Once(t.Context(), 0); err != nil || r.text != "a\n1\n" {
			t.Errorf("%q gives %q, %v", saved, r.text, err)
		}
	}
}

func TestOnceSaysWhatIsWrong(t *testing.T) {
	for _, c := range []struct {
		template string
		status   int
		want     string
	}{
		{`{{service "web"}}`, cli.StatusUsage, "the functions are addrs, default"},
		{"\n{{.Name}}", cli.StatusUsage, "t:2:2: at <.Name>: can't evaluate field Name\nthere is an item only inside a range"},
		{`{{find "web" "a>="}}`, cli.StatusUsage, "nothing follows"},
		{`{{find 'web'}}`, cli.StatusUsage, "plain double quotes"},
		{`{{find “web”}}`, cli.StatusUsage, "plain double quotes"},
		{`{{range ""}}{{end}}`, cli.StatusUsage, "list copes"},
		{`{{find ""}}`, cli.StatusUsage, "give a type"},
		{`{{value "s" "a"}}`, cli.StatusNoMatch, `s has no value "a"`},
		{names, cli.StatusUnreachable, "nobody has answered for services web"},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, c.template)
			r.values <- []space.Value{}
			err := r.job.Once(t.Context(), time.Second)
			if cli.StatusOf(err) != c.status || !strings.Contains(err.Error(), c.want) || r.writes != 0 {
				t.Errorf("%s: status %d, %v", c.template, cli.StatusOf(err), err)
			}
		})
	}
}

func TestOnceWaitsForAServerToWarmUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, names)
		r.text, r.doubt = "earlier\n", ErrWarming
		r.send(lookup.Synced, "", "")
		time.AfterFunc(9*time.Second, func() { r.send(lookup.Added, "late", "") })
		if err := r.job.Once(t.Context(), time.Second); err != nil {
			t.Fatal(err)
		}
		r.after(0, "late", 1, 1)
	})
}

func TestFormats(t *testing.T) {
	item := lookup.Item{
		Types: []string{"web"}, Name: "a\"; $x'\n\\", Endpoints: []lookup.Endpoint{{Protocol: "http", Addr: "[::1]:80"}},
		Attributes: []tuple.Tuple{tuple.Must("Attr", tuple.Fields{"n": 0, "big": 2e21, "tags": []string{"x", "y\t"}})},
	}
	for format, want := range map[string]string{
		`{{.Type}}\t{{.Name}}\n{{printf "%s\t%s" .Host .Port}}`:                           "web\ta\"; $x'\\n\\\n::1\t80\n",
		`{{.Attr "n" | default 1}} {{.Attr "none" | default 1}}`:                          "0 1\n",
		`{{.Attr "big"}} {{.Attr "tags" | join ","}} {{.Name | ident}}`:                   `2000000000000000000000 x,y\t a____x__n_` + "\n",
		`{{.Item.Name | nginx}} {{.Item.Name | json}} {{.Attr "n" | json}}`:               `"a\"; %24x'%0A\\" "a\"; $x'\n\\" 0` + "\n",
		`{{.Attr "n" | int | default 1}} {{.Name | int | default 1}} {{gt (int "08") 7}}`: "0 1 true\n",
		`{{.Attr "none" | list}} {{.Attr "n" | list}} {{.Attr "tags" | list | len}}`:      "[] [0] 2\n",
		`{{if .Matches "n>0"}}{{.Addr}}{{end}}`:                                           "",
	} {
		f, err := ParseFormat(format)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := f.Lines([]lookup.Item{item}, nil); got != want || err != nil {
			t.Errorf("%s gives %q, %v; want %q", format, got, err, want)
		}
	}
	if _, err := quoteNginx(strings.Repeat("$", 2000)); !errors.Is(err, fault.ErrLimit) {
		t.Errorf("a word that nginx cannot read: %v", err)
	}
}

func TestAHiddenItemStaysWhileTheWatchAndTheServerAreOutOfStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, names)
		r.start()
		r.send(lookup.Added, "a", "")
		r.send(lookup.Added, "b", "")
		r.send(lookup.Synced, "", "")
		r.after(0, "ab", 1, 1)

		r.locked(func() { r.doubt = ErrNoServer }) // It disconnects whoever loses a rule.
		r.send(lookup.Removed, "b", lookup.Lost)
		r.after(2*time.Second, "ab", 1, 1)
		r.send(lookup.Stale, "", "")
		r.after(time.Minute, "ab", 1, 1)
		r.locked(func() { r.doubt = fault.ErrDenied })
		r.send(lookup.Synced, "", "")
		r.after(time.Minute, "ab", 1, 1)
		for _, doubt := range []error{ErrNoServer, errors.New("a server has a match")} {
			r.locked(func() { r.doubt = doubt })
			r.after(time.Minute, "ab", 1, 1)
		}
		r.locked(func() { r.doubt = nil })
		r.after(time.Minute, "a", 2, 2)
	})
}

func TestALostItemGoesWhereThereIsNoServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, names)
		r.doubt = ErrNoServer
		r.start()
		r.send(lookup.Added, "a", "")
		r.send(lookup.Added, "b", "")
		r.send(lookup.Synced, "", "")
		r.after(0, "ab", 1, 1)
		r.send(lookup.Removed, "b", lookup.Lost)
		r.after(reconnectTime+firstRetry, "a", 2, 2)
	})
}
