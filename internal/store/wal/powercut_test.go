package wal

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/djinn/djinn/internal/lookup/statedir"
)

const sector = 512

// A fragileDisk follows the syncs in a directory, and so knows what a power cut could leave there.
type fragileDisk struct {
	t      *testing.T
	dir    string
	random *rand.Rand
	names  map[string]bool   // as of the directory's last sync
	synced map[string][]byte // as of each file's last sync
	// covered is the last index of the latest snapshot.
	covered uint64
	// beforeSync may fail the sync.
	beforeSync func() error
}

func newFragileDisk(t *testing.T, seed uint64) *fragileDisk {
	d := &fragileDisk{
		t: t, dir: t.TempDir(), random: rand.New(rand.NewPCG(seed, 0)),
		synced: map[string][]byte{}, beforeSync: func() error { return nil },
	}
	replaceSyncs(t, d.sync)
	return d
}

func replaceSyncs(t *testing.T, sync func(*os.File) error) {
	data, all := syncData, statedir.Sync
	syncData, statedir.Sync = sync, sync
	t.Cleanup(func() { syncData, statedir.Sync = data, all })
}

func (d *fragileDisk) sync(f *os.File) error {
	if err := d.beforeSync(); err != nil {
		return err
	}
	if f.Name() == d.dir {
		d.names = d.list()
		return nil
	}
	data, err := os.ReadFile(f.Name())
	d.synced[filepath.Base(f.Name())] = data
	return err
}

func (d *fragileDisk) list() map[string]bool {
	listed, err := files{}.ListDir(d.dir)
	must(d.t, err)
	names := map[string]bool{}
	for _, name := range listed {
		names[name] = true
	}
	return names
}

// afterCut returns files as a power cut might leave them now. Each change of a name or of a
// size that was not synced is kept or not, and so is each sector that was written.
func (d *fragileDisk) afterCut() map[string][]byte {
	present, left := d.list(), map[string][]byte{}
	all := maps.Clone(present)
	maps.Copy(all, d.names)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if present[name] != d.names[name] && d.random.IntN(2) == 0 {
			continue
		}
		old := d.synced[name]
		written, err := os.ReadFile(filepath.Join(d.dir, name))
		if err != nil {
			written = old
		}
		short, long := min(len(old), len(written)), max(len(old), len(written))
		torn := make([]byte, []int{short, long, long, short + d.random.IntN(long-short+1)}[d.random.IntN(4)])
		copy(torn, old)
		kept := []float64{0, 0.5, 0.9, 1}[d.random.IntN(4)]
		for at := 0; at < min(len(torn), len(written)); at += sector {
			if d.random.Float64() < kept {
				copy(torn[at:], written[at:min(at+sector, len(written))])
			}
		}
		left[name] = torn
	}
	return left
}

func (d *fragileDisk) restart(left map[string][]byte) {
	for name := range d.list() {
		must(d.t, os.Remove(filepath.Join(d.dir, name)))
	}
	for name, data := range left {
		must(d.t, os.WriteFile(filepath.Join(d.dir, name), data, 0o600))
	}
	d.names, d.synced = d.list(), left
}

// A model is what a log must hold: entries from first on. Earlier ones may be there or not.
type model struct {
	first   uint64
	entries map[uint64]*raft.Log
	last    uint64
}

func (m model) with(batch []*raft.Log) model {
	base := batch[0].Index
	m.entries = maps.Clone(m.entries)
	if base > m.last+1 || m.last == 0 {
		m.first = base
		clear(m.entries)
	}
	for _, entry := range batch {
		m.entries[entry.Index], m.last = entry, entry.Index
	}
	return m
}

func (m model) matches(l *Log) bool {
	first, _ := l.FirstIndex()
	last, _ := l.LastIndex()
	if last != m.last || first > m.first {
		return false
	}
	for index := max(first, 1); index <= last; index++ {
		var got raft.Log
		want := m.entries[index]
		if l.GetLog(index, &got) != nil || want == nil || got.Term != want.Term || !bytes.Equal(got.Data, want.Data) {
			return false
		}
	}
	return true
}

// Each step may be cut short by a power cut, a kill or a full disk, at any of its syncs.
func TestPowerCutsLoseNothingThatWasStored(t *testing.T) {
	var torn, whole int
	for seed := range uint64(20) {
		d := newFragileDisk(t, seed)
		must(t, Create(d.dir))
		l, stored := mustOpen(t, d.dir), model{entries: map[uint64]*raft.Log{}}
		for step := range uint64(100) {
			var left map[string][]byte
			mishap, syncs := d.random.IntN(8), d.random.IntN(2)
			killed := false
			d.beforeSync = func() error {
				if syncs--; syncs != -1 {
					return nil
				}
				switch mishap {
				case 0, 1:
					left = d.afterCut()
				case 2:
					return syscall.ENOSPC
				case 3:
					killed = true
					panic(errKilled)
				}
				return nil
			}
			after, err := d.act(l, stored, step)
			if after.first <= stored.last && after.last == stored.last {
				stored.first = after.first // What a snapshot covers may go at any time.
			}
			before := stored
			d.beforeSync = func() error { return nil }
			switch {
			case killed:
			case err == nil:
				stored = after
			case !errors.Is(err, syscall.ENOSPC):
				t.Fatalf("seed %d, step %d: %v", seed, step, err)
			}
			if !killed && !stored.matches(l) {
				t.Fatalf("seed %d, step %d: the log is wrong after %v", seed, step, err)
			}
			possible := []model{before, after}
			if left == nil && !killed {
				if d.random.IntN(4) > 0 {
					continue
				}
				left, possible = d.afterCut(), []model{stored}
			}
			l.end.Close() // It has no time to sync that.
			l.Close()
			if !killed {
				d.restart(left)
			}
			l = mustOpen(t, d.dir)
			i := slices.IndexFunc(possible, func(m model) bool { return m.matches(l) })
			if i < 0 {
				t.Fatalf("seed %d, step %d: after a restart the log has entries %d to %d, want %d to %d", seed, step, l.first, l.last, after.first, after.last)
			}
			if stored = possible[i]; l.Reached() > max(stored.last, d.covered) {
				t.Fatalf("seed %d, step %d: a power cut passes for damage", seed, step)
			}
			if len(possible) == 2 && before.last != after.last {
				torn, whole = torn+1-i, whole+i
			}
		}
		l.Close()
	}
	if torn < 20 || whole < 20 {
		t.Errorf("of the appends that were cut short, %d were lost and %d kept: too few to tell", torn, whole)
	}
}

var errKilled = errors.New("killed")

// act does something that Raft might, and returns what the log should then hold.
func (d *fragileDisk) act(l *Log, m model, term uint64) (after model, err error) {
	defer func() {
		if p := recover(); p != nil && p != any(errKilled) {
			panic(p)
		}
	}()
	next := max(m.last, d.covered) + 1
	switch choice := d.random.IntN(12); {
	case choice == 0 && m.last > max(m.first, d.covered): // a snapshot
		d.covered = max(m.first, d.covered) + d.random.Uint64N(m.last-max(m.first, d.covered))
		after = m
		after.first = d.covered + 1
		return after, l.DeleteRange(m.first, d.covered)
	case choice == 1: // a snapshot from the leader
		d.covered = next + d.random.Uint64N(5)
		next = d.covered + 1
	case choice <= 3 && m.last > d.covered: // a new leader's entries
		next = d.covered + 1 + d.random.Uint64N(m.last-d.covered)
		must(d.t, l.DeleteRange(next, m.last))
	}
	batch := make([]*raft.Log, 1+d.random.IntN(3))
	for i := range batch {
		data := make([]byte, d.random.IntN(3*sector)>>d.random.IntN(5))
		for j := range data {
			data[j] = byte(d.random.IntN(4)) // the types of the library's frames
		}
		batch[i] = &raft.Log{Index: next + uint64(i), Term: term, Data: data}
	}
	after = m.with(batch)
	return after, l.StoreLogs(batch)
}
