//go:build unix

package registrar

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/statedir"
	"github.com/djinn/djinn/leasing"
)

// A disk models what a power cut leaves of one directory: the names that it had
// when it was last synced, each with the bytes that its file had when last synced.
type disk struct {
	t   *testing.T
	dir string

	mu     sync.Mutex
	inodes []*inode
	names  map[string]*inode
}

type inode struct {
	info   os.FileInfo
	synced []byte
	syncs  int
}

func newDisk(t *testing.T) *disk {
	d := &disk{t: t, dir: t.TempDir()}
	original := statedir.Sync
	statedir.Sync = d.sync
	t.Cleanup(func() { statedir.Sync = original })
	return d
}

func (d *disk) sync(f *os.File) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch d.dir {
	case f.Name():
		d.names = map[string]*inode{}
		for _, file := range must(os.ReadDir(d.dir)) {
			d.names[file.Name()] = d.inode(filepath.Join(d.dir, file.Name()))
		}
	case filepath.Dir(f.Name()):
		file := d.inode(f.Name())
		file.synced, err = os.ReadFile(f.Name())
		file.syncs++
	}
	return err
}

func (d *disk) syncs(name string) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.names[name].syncs
}

func (d *disk) inode(path string) *inode {
	info := must(os.Stat(path))
	for _, known := range d.inodes {
		if os.SameFile(known.info, info) {
			return known
		}
	}
	pinned := must(os.Open(path)) // so that no later file gets its number
	d.t.Cleanup(func() { pinned.Close() })
	added := &inode{info: info}
	d.inodes = append(d.inodes, added)
	return added
}

// cutPower returns a directory that holds what would be left.
func (d *disk) cutPower() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	left := d.t.TempDir()
	for name, file := range d.names {
		if err := os.WriteFile(filepath.Join(left, name), file.synced, 0o600); err != nil {
			d.t.Fatal(err)
		}
	}
	return left
}

func TestWhatWasConfirmedSurvivesAPowerCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDisk(t)
		r := open(t, d.dir)
		wantItems(t, open(t, d.cutPower()))

		must(r.detach(t.Context(), request(1, leasing.Forever)))
		must(r.detach(t.Context(), request(2, leasing.Forever)))
		wantItems(t, open(t, d.cutPower()), "1", "2")

		must(r.deregister(t.Context(), catalog.Deregistration{ID: uuid.UUID{1}, Owner: catalog.Token{1}}))
		wantItems(t, open(t, d.cutPower()), "2")

		// Close replaces the journal, and only the new one has the item that was not yet saved.
		hold(t, r, request(3, leasing.Forever))
		if err := r.Close(); err != nil {
			t.Fatal(err)
		}
		wantItems(t, open(t, d.cutPower()), "2", "3")
	})
}

func TestADeregistrationThatAnotherRegistrarsNewsOvertookSurvivesAPowerCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDisk(t)
		r := open(t, d.dir)
		granted := hold(t, r, request(1, leasing.Forever)).Lease
		settle(time.Second)
		wantItems(t, open(t, d.cutPower()), "1")

		must(r.withdraw(t.Context(), []catalog.Withdrawal{{Lease: granted.ID, Detail: catalog.DetailDeregistered}}))
		_, err := r.deregister(t.Context(), catalog.Deregistration{ID: uuid.UUID{1}, Owner: catalog.Token{1}})
		if !errors.Is(err, catalog.ErrNoMatch) {
			t.Fatalf("got %v, want no match", err)
		}
		wantItems(t, open(t, d.cutPower()))
	})
}

func TestAChattyItemCostsTheHistoryASyncAMinuteAndDelaysNoDeparture(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDisk(t)
		r := open(t, d.dir)
		chatty := hold(t, r, request(1, leasing.Forever)).Lease.ID
		const changes = 200
		for i := range changes {
			report(t, r, chatty, i)
			settle(time.Second)
		}
		if syncs := d.syncs(historyName); syncs > 8 {
			t.Errorf("%d changes took %d syncs", changes, syncs)
		}
		all := "started added " + strings.Repeat("changed ", changes)
		if got := kinds(open(t, crash(t, d.dir))); got != all+"stopped started" {
			t.Errorf("after a crash the history is %s", got)
		}
		if left := strings.Count(kinds(open(t, d.cutPower())), "changed"); left < changes-60 {
			t.Errorf("a power cut leaves %d changes", left)
		}
		must(r.withdraw(t.Context(), []catalog.Withdrawal{{Lease: chatty}}))
		settle(time.Second)
		if got := kinds(open(t, d.cutPower())); got != all+"removed stopped started" {
			t.Errorf("after a departure and a power cut the history is %s", got)
		}
	})
}

func TestANewSecretSurvivesAPowerCut(t *testing.T) {
	d := newDisk(t)
	made := must(statedir.Open(d.dir))
	if left, err := statedir.Read(d.cutPower()); err != nil || left.ID("a") != made.ID("a") {
		t.Errorf("the secret is lost or changed: %v", err)
	}
}

func TestANewDirectoryIsSyncedInItsParent(t *testing.T) {
	for name, create := range map[string]func(t *testing.T, dir string){
		"journal": func(t *testing.T, dir string) { open(t, dir) },
		"secret":  func(_ *testing.T, dir string) { must(statedir.Open(dir)) },
		"lock":    func(_ *testing.T, dir string) { must(statedir.TryLock(filepath.Join(dir, "lock"))).Close() },
	} {
		t.Run(name, func(t *testing.T) {
			var mu sync.Mutex
			var kept []string // the paths that a synced directory held
			original := statedir.Sync
			t.Cleanup(func() { statedir.Sync = original })
			statedir.Sync = func(f *os.File) error {
				mu.Lock()
				defer mu.Unlock()
				names, _ := f.Readdirnames(0) // A file has none.
				for _, name := range names {
					kept = append(kept, filepath.Join(f.Name(), name))
				}
				return nil
			}
			dir := filepath.Join(t.TempDir(), "state", "group")
			create(t, dir)
			mu.Lock()
			defer mu.Unlock()
			for _, made := range []string{dir, filepath.Dir(dir)} {
				if !slices.Contains(kept, made) {
					t.Errorf("a power cut would lose %s", made)
				}
			}
		})
	}
}
