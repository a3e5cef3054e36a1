package host

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/lookup/statedir"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/internal/store/raftlog"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

const (
	// retiredSuffix, and the start of the member's ID, mark a directory that is never served again.
	retiredSuffix = ".retired-"
	// noteFile in a store's directory holds its Retirement. The directory's name
	// alone keeps it retired, since a full disk may refuse the note.
	noteFile = "retired.json"
)

// A retiree is the data of a member that serves no more. It is listed until its directory is deleted.
type retiree struct {
	memberitem.Member
	dir      string // empty in memory
	snapshot []byte // in place of dir
	// reading has room for the one call that may have the data open.
	reading chan struct{}

	// These belong to the host's goroutine.
	note         memberitem.Retirement
	registration *lookup.Registration
}

func (h *Host) newRetiree(store raftlog.Identity, member uuid.UUID, note memberitem.Retirement) *retiree {
	self := memberitem.Member{Name: store.Name, Store: store.ID, Epoch: store.Epoch, ID: member, Host: h.hostname}
	return &retiree{Member: self, note: note, reading: make(chan struct{}, 1)}
}

func (r *retiree) attributes() []tuple.Tuple {
	return slices.Concat([]tuple.Tuple{r.Attribute()}, tuple.Of(r.note))
}

func writeNote(dir string, note memberitem.Retirement) error {
	return statedir.ReplaceFile(filepath.Join(dir, noteFile), func(w io.Writer) error { return json.NewEncoder(w).Encode(note) })
}

// retire stops m for good, keeps its data, and makes a spare of the server.
func (h *Host) retire(ctx context.Context, m *localMember, note memberitem.Retirement) error {
	m.retirement.Store(&note)
	h.neverCreate = true
	r := h.newRetiree(m.log.Identity(), m.id, note)
	if m.raft != nil {
		_ = writeNote(h.config.Dir, note) // If the server dies while it stops, this finishes the job.
	}
	err := h.stopMember()
	if m.raft == nil {
		var saved bytes.Buffer
		err = errors.Join(err, m.log.Snapshot()(&saved))
		r.snapshot = saved.Bytes()
	} else {
		var moving error
		if r.dir, moving = h.moveToRetired(m.id); moving != nil {
			return fmt.Errorf("retiring store %q: %w", r.Name, errors.Join(err, moving))
		}
	}
	h.retired[r.dir] = r
	h.config.Logger.Warn("the store has stopped here for good, and this server is a spare",
		"name", r.Name, "id", r.Store, "epoch", r.Epoch, "successor_on", note.SuccessorHost, "data", cmp.Or(r.dir, "in memory"))
	h.reviewRetired(ctx)
	return err
}

func (h *Host) moveToRetired(member uuid.UUID) (string, error) {
	dir := h.config.Dir + retiredSuffix + member.String()[:8]
	return dir, raftlog.Rename(h.config.Dir, dir)
}

// finishRetirement completes one that got as far as its note.
func (h *Host) finishRetirement() error {
	if _, err := os.Stat(filepath.Join(h.config.Dir, noteFile)); err != nil || h.config.Dir == "" {
		return nil //nolint:nilerr // Opening the store reports any trouble with its directory.
	}
	_, member, err := raftlog.Describe(h.config.Dir)
	if err == nil {
		_, err = h.moveToRetired(member)
	}
	return err
}

// findRetired brings h.retired into line with the disk.
func (h *Host) findRetired() {
	if h.config.Dir == "" {
		return
	}
	parent, base := filepath.Split(h.config.Dir)
	entries, err := os.ReadDir(parent)
	if err != nil {
		return
	}
	found := map[string]bool{}
	for _, entry := range entries {
		dir := filepath.Join(parent, entry.Name())
		if found[dir] = strings.HasPrefix(entry.Name(), base+retiredSuffix); !found[dir] || h.retired[dir] != nil {
			continue
		}
		if store, member, err := raftlog.Describe(dir); err == nil {
			r := h.newRetiree(store, member, memberitem.Retirement{})
			if data, err := os.ReadFile(filepath.Join(dir, noteFile)); err == nil {
				_ = json.Unmarshal(data, &r.note) // Without it, the store's successor is not named.
			}
			r.dir, h.retired[dir] = dir, r
		}
	}
	for dir, r := range h.retired {
		if !found[dir] {
			h.withdraw(&r.registration)
			delete(h.retired, dir)
		}
	}
}

// hasRetired reports whether this server has given up a store of the name that it is to keep.
func (h *Host) hasRetired() bool {
	for _, r := range slices.SortedFunc(maps.Values(h.retired), func(a, b *retiree) int { return cmp.Compare(b.Epoch, a.Epoch) }) {
		if h.config.Name == "" || r.Name == h.name {
			h.name, h.lastStore = r.Name, r.note.Successor
			return true
		}
	}
	return false
}

// reviewRetired lists the retirees that are not yet.
func (h *Host) reviewRetired(ctx context.Context) {
	if len(h.retired) > 0 {
		h.findRetired()
	}
	for _, r := range h.retired {
		if r.registration == nil && ctx.Err() == nil {
			item := lookup.Item{ID: uuid.NewSHA1(r.ID, []byte("retired")), Types: []string{memberitem.RetiredType}, Name: r.Name, Attributes: r.attributes()}
			var err error
			r.registration, err = h.config.Offer(ctx, item, h.retireeMethods(r))
			h.warn(ctx, "retired", err)
		}
	}
}

func (h *Host) retireeMethods(r *retiree) remote.Methods {
	return remote.Methods{
		admin.MethodStatus: remote.Func(func(context.Context, struct{}) (admin.Status, error) {
			return admin.Status{Name: r.Name, ID: r.Store, Epoch: r.Epoch}, nil
		}),
		admin.MethodRetire: adminMethod("cluster", func(ctx context.Context, note memberitem.Retirement) (struct{}, error) {
			return struct{}{}, h.do(ctx, func(ctx context.Context) error { return h.settle(ctx, r, note) })
		}),
		admin.MethodProgress: adminMethod("cluster", func(ctx context.Context, _ struct{}) (uint64, error) { return r.progress(ctx) }),
		admin.MethodMove: adminMethod("cluster", func(ctx context.Context, to admin.Subject) (admin.Moved, error) {
			return h.move(ctx, r, to.ID)
		}),
		admin.MethodBackup: remote.StreamFunc(func(ctx context.Context, _ struct{}, send func([]byte) error) error {
			if err := secure.Allow(ctx, secure.Admin, "backup"); err != nil {
				return err
			}
			return r.backup(ctx, partWriter(send))
		}),
	}
}

// settle records an operator's word on r.
func (h *Host) settle(ctx context.Context, r *retiree, note memberitem.Retirement) error {
	if r.dir != "" {
		if err := writeNote(r.dir, note); err != nil {
			return err
		}
	}
	if r.note = note; r.registration == nil {
		return nil
	}
	patience, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// The registration keeps the change for any registrar that has yet to take it.
	_ = r.registration.Update(patience, func(item *lookup.Item) {
		others := slices.DeleteFunc(item.Attributes, func(t tuple.Tuple) bool { return t.Is("Retirement") })
		item.Attributes = slices.Concat(others, tuple.Of(note))
	})
	return nil
}
