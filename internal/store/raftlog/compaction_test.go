package raftlog

import (
	"io/fs"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
)

func diskUse(t *testing.T, dir string) (bytes int64) {
	must(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			bytes += info.Size()
		}
		return err
	}))
	return bytes
}

func TestAnEmptiedStoreGivesItsDiskBack(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		leader := c.members[0]
		for range 56 {
			proposeMegabytes(t, leader.Log, 1)
			synctest.Wait()
		}
		propose(t, leader.Log, "clear", "kept")
		time.Sleep(time.Second)
		for _, m := range c.members {
			if used := diskUse(t, m.dir); used > 8<<20 {
				t.Errorf("%s keeps %d MiB for one line", m.host.Name(), used>>20)
			}
		}
		propose(t, leader.Log, "later")
		term := leader.Term()
		for _, m := range c.members {
			m.stop()
		}
		for _, m := range c.members {
			c.run(m)
		}
		time.Sleep(5 * time.Second)
		c.wantEverywhere("kept", "later")
		if next := c.leader(nil).Term(); next <= term {
			t.Errorf("term %d followed %d", next, term)
		}
	})
}

func TestStateThatTheMachineDoesNotCountCausesNoSnapshots(t *testing.T) {
	var f footprint
	f.saved(100<<20, 0)
	if f.add(&raft.Log{Index: 1}, 0) {
		t.Error("a snapshot is due right after one")
	}
}
