package network

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// leastRetransmitWait stays above the 40 ms for which Linux may put off an acknowledgement.
const leastRetransmitWait = 50 * time.Millisecond

// retransmitSoon shortens the pause that lost packets cause. Calls are too few packets for TCP to notice
// a loss but by its timer, which starts at 200 ms and doubles, so four losses in a row cost 3 s.
// A listener passes the options on to its connections.
func retransmitSoon(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		// A kernel that lacks an option is only slower. The first came with Linux 6.15.
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_RTO_MIN_US, int(leastRetransmitWait.Microseconds()))
		// With under four packets in flight, the timer doubles only after six tries.
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_THIN_LINEAR_TIMEOUTS, 1)
	})
}
