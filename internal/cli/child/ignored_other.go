//go:build unix && !linux && !darwin

package child

import "golang.org/x/sys/unix"

// isIgnored cannot tell on these systems.
func isIgnored(unix.Signal) bool { return false }
