package admin_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"maps"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/space"
)

type roles = map[string]admin.Role

// A rig has a store on the host "a", whose one register is longer than two parts of a backup.
type rig struct {
	*site.Site
	t     *testing.T
	store admin.Store
	text  *space.Register[string]
}

var longText = strings.Repeat("x", 2*admin.PartSize+1)

func run(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Site: site.New(t), t: t}
		r.Server("a", site.OnDisk)
		node := r.Node("operator")
		r.store = admin.Store{Client: node.Client, Name: "default"}
		r.text = space.NewRegister[string](node.Space("s"), "text")
		must(t, r.text.Set(t.Context(), longText))
		test(t, r)
	})
}

func (r *rig) startSpare(host string) {
	r.Server(host, site.OnDisk)
	time.Sleep(2 * time.Second)
}

func (r *rig) add(host string) {
	r.t.Helper()
	if m, err := r.store.Add(r.t.Context(), host); err != nil || m.Role != admin.Follower {
		r.t.Fatalf("adding %s gave %+v, %v; want a member that votes", host, m, err)
	}
}

func (r *rig) wantRoles(want roles) {
	r.t.Helper()
	status, err := r.store.Status(r.t.Context())
	must(r.t, err)
	got := roles{}
	for _, m := range status.Members {
		got[m.Host] = m.Role
	}
	if !maps.Equal(got, want) {
		r.t.Errorf("the roles are %v, want %v", got, want)
	}
}

func (r *rig) wantText(want string) {
	r.t.Helper()
	if got, _, err := r.text.Get(r.t.Context()); err != nil || got != want {
		r.t.Errorf("the register holds %.20q (%v), want %.20q", got, err, want)
	}
}

func (r *rig) backup() []byte {
	r.t.Helper()
	var b bytes.Buffer
	_, err := r.store.Backup(r.t.Context(), &b)
	must(r.t, err)
	return b.Bytes()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func TestABackupHasItsMagicItsFormatAndAChecksum(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		backup := r.backup()
		if !bytes.HasPrefix(backup, []byte("djinn store\n\x00\x00\x00\x02")) {
			t.Errorf("the backup starts with %q", backup[:16])
		}
		end := len(backup) - crc32.Size
		if crc32.Checksum(backup[:end], crc32.MakeTable(crc32.Castagnoli)) != binary.BigEndian.Uint32(backup[end:]) {
			t.Error("the backup does not end with the CRC-32C of the rest")
		}
		reader, writer := io.Pipe()
		reader.CloseWithError(errors.New("disk full"))
		_, err := r.store.Backup(t.Context(), writer)
		wantError(t, err, "disk full")
	})
}

func TestOnlyAWholeBackupReplacesTheStore(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		backup := r.backup()
		must(t, r.text.Set(t.Context(), "later"))
		flipped := bytes.Clone(backup)
		flipped[admin.PartSize]++
		for text, source := range map[string]io.Reader{
			"damaged":      bytes.NewReader(flipped),
			"cut short":    bytes.NewReader(backup[:2*admin.PartSize]),
			"not a backup": bytes.NewReader(backup[1:]),
			"bad sector":   io.MultiReader(bytes.NewReader(backup[:admin.PartSize+1]), iotest.ErrReader(errors.New("bad sector"))),
		} {
			_, err := r.store.Restore(t.Context(), source, true)
			wantError(t, err, text)
		}
		_, err := r.store.Restore(t.Context(), bytes.NewReader(backup), false)
		wantError(t, err, "--force")
		r.wantText("later")

		_, err = r.store.Restore(t.Context(), iotest.HalfReader(bytes.NewReader(backup)), true)
		must(t, err)
		r.wantText(longText)
	})
}

func TestASpareIsAddedAndTheLeaderRemoved(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		_, err := r.store.Remove(t.Context(), "a")
		wantError(t, err, "only voting member")
		r.startSpare("b")
		r.wantRoles(roles{"a": admin.Leader, "b": admin.Spare})
		r.add("b")
		r.add("b") // which changes nothing
		r.wantRoles(roles{"a": admin.Leader, "b": admin.Follower})

		_, err = r.store.Remove(t.Context(), "a")
		must(t, err)
		time.Sleep(5 * time.Second)
		r.wantRoles(roles{"a": admin.Spare, "b": admin.Leader})
		r.wantText(longText)
	})
}

func TestRecoveryNeedsALostMajorityAndASurvivor(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.startSpare("b")
		r.add("b")
		_, err := r.store.Recover(t.Context(), "a")
		wantError(t, err, "needs no recovery")

		r.Host("b").Unplug()
		time.Sleep(2 * time.Second)
		_, err = r.store.Backup(t.Context(), io.Discard)
		wantError(t, err, "has no leader")
		_, err = r.store.Recover(t.Context(), "b")
		wantError(t, err, "name one that survives")
		_, err = r.store.Recover(t.Context(), "a")
		must(t, err)
		r.wantRoles(roles{"a": admin.Leader})
		r.wantText(longText)
	})
}

func TestAMissingStoreIsNamed(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.store.Name = "other"
		_, err := r.store.Status(t.Context())
		wantError(t, err, `no store "other" is in lookup`)
	})
}
