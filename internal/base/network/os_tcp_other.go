//go:build !linux

package network

import "syscall"

// retransmitSoon leaves TCP's timers as the system has them.
func retransmitSoon(string, string, syscall.RawConn) error { return nil }
