package secure

import (
	"os"
	"time"
)

// lookInterval is the least time between looks at the files.
const lookInterval = time.Second

// A stamp tells versions of the key file and the ACL file apart.
type stamp [2]struct{ modified, size int64 }

func (f Files) stamp() (s stamp) {
	for i, path := range []string{f.Key, f.ACL} {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			s[i].modified, s[i].size = info.ModTime().UnixNano(), info.Size()
		}
	}
	return s
}

// follower remembers the looks at the files. Credentials.reloading guards it.
type follower struct {
	looked       time.Time
	seen, loaded stamp
}

// follow returns the current material, after reloading files that have changed.
// They must have stayed the same since the previous look, so that one being
// written is not read. Handshakes and heartbeats drive it, so it needs no goroutine.
func (c *Credentials) follow() *material {
	if c.files.Key == "" || !c.reloading.TryLock() {
		return c.current.Load()
	}
	defer c.reloading.Unlock()
	if f := &c.follower; time.Since(f.looked).Abs() >= lookInterval {
		previous := f.seen
		f.looked, f.seen = time.Now(), c.files.stamp()
		if f.seen == previous && f.seen != f.loaded {
			if err := c.reload(); err != nil {
				c.logger.Error("cannot reload; the earlier keys and rules stay in force", "err", err)
			} else {
				c.logger.Info("reloaded the keys and rules")
			}
		}
	}
	return c.current.Load()
}
