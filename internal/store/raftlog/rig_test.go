package raftlog

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/lease"
)

// A notebook is a machine that lists its commands and returns their count. The
// command "lease D" sets its one deadline, "clear" empties the list, and
// "pad..." is counted but not kept.
type notebook struct {
	mu sync.Mutex
	notes
	unknown string        // a command at which it halts
	paused  chan struct{} // if set, commands wait for it to close
}

type notes struct {
	Epoch             uint64
	Version           uint32
	Count             int
	Lines             []string
	Due, Expired      time.Duration
	Resumes, Advances int
}

func (n *notebook) read() notes {
	n.mu.Lock()
	defer n.mu.Unlock()
	copied := n.notes
	copied.Lines = slices.Clone(n.Lines)
	return copied
}

func (n *notebook) locked(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

func (n *notebook) Begin(_ time.Duration, id Identity) { n.locked(func() { n.Epoch = id.Epoch }) }
func (n *notebook) Resume(time.Duration)               { n.locked(func() { n.Resumes++ }) }

func (n *notebook) Upgrade(_ time.Duration, v uint32) { n.locked(func() { n.Version = v }) }

func (n *notebook) Halted() (err error) {
	n.locked(func() {
		if len(n.Lines) > 0 && n.Lines[len(n.Lines)-1] == n.unknown {
			err = errors.New(n.unknown + " is unknown")
		}
	})
	return err
}

func (n *notebook) Advance(now time.Duration) {
	n.locked(func() {
		n.Advances++
		if n.Due != 0 && now >= n.Due {
			n.Due, n.Expired = 0, now
		}
	})
}

func (n *notebook) Apply(now time.Duration, command string) (count int) {
	var paused chan struct{}
	if n.locked(func() { paused = n.paused }); paused != nil {
		<-paused
	}
	n.locked(func() {
		if term, ok := strings.CutPrefix(command, "lease "); ok {
			d, _ := time.ParseDuration(term)
			n.Due = now + d
		} else if command == "clear" {
			n.Lines = nil
		} else if !strings.HasPrefix(command, "pad") {
			n.Lines = append(n.Lines, command)
		}
		n.Count++
		count = n.Count
	})
	return count
}

func (n *notebook) Size() (size int64) {
	for _, line := range n.read().Lines {
		size += int64(len(line))
	}
	return size
}

func (n *notebook) Deadline() time.Duration {
	if due := n.read().Due; due != 0 {
		return due
	}
	return lease.Forever
}

func (n *notebook) Snapshot(time.Duration) func(io.Writer) error {
	copied := n.read()
	return func(w io.Writer) error { return json.NewEncoder(w).Encode(copied) }
}

func (n *notebook) Restore(_ time.Duration, r io.Reader) (err error) {
	n.locked(func() {
		n.notes = notes{}
		err = json.NewDecoder(r).Decode(&n.notes)
	})
	return err
}

var testIdentity = Identity{Name: "default", ID: uuid.MustParse("6f1d0c1e-8a55-4a0c-9d55-0d2f3b6f7a01"), Epoch: 1000}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func createIn(t testing.TB, parent string) string {
	t.Helper()
	dir := filepath.Join(parent, "store")
	must(t, Create(dir, Seed(new(notebook), testIdentity)))
	return dir
}

func newMemory(t testing.TB, book *notebook, identity Identity) *Log[int] {
	t.Helper()
	return OpenMemory(Seed(book, identity))
}

func open(ctx context.Context, dir string) (*Member[int], *notebook, error) {
	book := new(notebook)
	m, err := Open(ctx, book, Config{Dir: dir, Logger: slog.New(slog.DiscardHandler)})
	return m, book, err
}

func mustOpen(t testing.TB, dir string) (*Member[int], *notebook) {
	t.Helper()
	m, book, err := open(t.Context(), dir)
	must(t, err)
	t.Cleanup(func() { m.Close() })
	return m, book
}

func propose(t testing.TB, l *Log[int], commands ...string) {
	t.Helper()
	for _, command := range commands {
		_, err := l.Propose(t.Context(), command)
		must(t, err)
	}
}

func wantLines(t testing.TB, book *notebook, want ...string) {
	t.Helper()
	if got := book.read().Lines; !slices.Equal(got, want) {
		t.Errorf("the machine holds %.20q, want %.20q", got, want)
	}
}

var megabyte = "pad" + strings.Repeat("x", 1<<20)
