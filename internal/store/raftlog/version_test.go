package raftlog

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/store/wire"
)

func wantVersion(t *testing.T, m *Member[int], book *notebook, dir string) {
	t.Helper()
	saved, err := readManifest(dir)
	must(t, err)
	if m.Version() != wire.Newest || book.read().Version != wire.Newest || saved.Format != wire.Newest {
		t.Errorf("the log has version %d, the machine %d and the directory %d", m.Version(), book.read().Version, saved.Format)
	}
}

func TestALoneMemberIsUpgradedBeforeItServes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := createOld(t)
		m, book := mustOpen(t, dir)
		wantVersion(t, m, book, dir)
		if m.Written() {
			t.Error("the upgrade counts as a write, so a provisional store would no longer give way")
		}
		var backup bytes.Buffer
		must(t, m.Snapshot()(&backup))
		if format := backup.Bytes()[len(snapshotMagic)+3]; wire.Version(format) != wire.Newest {
			t.Errorf("its backup has format %d", format)
		}
	})
}

func TestAJoinerTakesItsStoresVersion(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		joiner := c.members[1]
		wantVersion(t, joiner.Member, joiner.book, joiner.dir)
		if got := c.members[0].peer(joiner).Version; got != wire.Newest {
			t.Errorf("it announced version %d", got)
		}
	})
}

func TestRequireNamesTheMembersToUpgrade(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		leader := c.members[0]
		must(t, leader.Require(wire.Newest))
		err := leader.Require(wire.Newest + 1)
		if !errors.Is(err, wire.ErrUpgrade) || !strings.Contains(err.Error(), c.members[1].ID().String()[:8]) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAMemberStopsAtACommandThatItDoesNotKnow(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		leader, old := c.members[0], c.members[1]
		old.book.locked(func() { old.book.unknown = "novel" })
		propose(t, leader.Log, "before", "novel", "after")
		time.Sleep(2 * silence)
		if err := old.Halted(); !errors.Is(err, ErrHalted) || !strings.Contains(err.Error(), "novel is unknown") {
			t.Fatalf("the member says %v", err)
		}
		wantLines(t, old.book, "before", "novel")
		if old.compact() == nil || leader.peer(old).Reachable {
			t.Error("it must neither save its state nor count towards a majority")
		}
		old.stop()
		c.run(old) // upgraded
		time.Sleep(time.Second)
		c.wantEverywhere("before", "novel", "after")
	})
}

func TestALogOfALaterVersionIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := createIn(t, t.TempDir())
		m, _ := mustOpen(t, dir)
		if _, err := m.commitToRaft(&logEntry{version: wire.Newest + 1}); !errors.Is(err, ErrHalted) {
			t.Errorf("the entry gave %v", err)
		}
		must(t, m.Close())
		if _, _, err := open(t.Context(), dir); !errors.Is(err, ErrHalted) {
			t.Errorf("Open gave %v", err)
		}
		if _, err := Salvage(new(notebook), dir); !errors.Is(err, ErrHalted) {
			t.Errorf("Salvage gave %v", err)
		}
	})
}
