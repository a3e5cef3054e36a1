package raftlog

import "github.com/hashicorp/raft"

// cachedEntries is how many of the newest entries stay in memory, to be sent and applied.
const cachedEntries = 64

// A cachedDisk is a disk behind Raft's log cache.
type cachedDisk struct {
	*raft.LogCache
	entries *failureKeeper
}

// A failureKeeper remembers why entries were last refused. Raft stores them from one goroutine.
type failureKeeper struct {
	raft.LogStore
	failure error
}

func (k *failureKeeper) StoreLogs(logs []*raft.Log) error {
	k.failure = k.LogStore.StoreLogs(logs)
	return k.failure
}

func newCachedDisk(d *disk) cachedDisk {
	entries := &failureKeeper{LogStore: d}
	cache, _ := raft.NewLogCache(cachedEntries, entries) // It fails only for a size below 1.
	return cachedDisk{cache, entries}
}

// StoreLogs gives the disk's own error, of which the cache keeps only the text.
func (c cachedDisk) StoreLogs(logs []*raft.Log) error {
	if c.LogCache.StoreLogs(logs) != nil {
		return c.entries.failure
	}
	return nil
}
