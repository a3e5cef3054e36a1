package statedir

import "crypto/sha256"

// Public returns an identity that every process can have by its name. It is for
// items that several hosts hold in turn, and proves nothing about the holder.
func Public(name string) *Identity { return &Identity{secret: sha256.Sum256([]byte(name))} }
