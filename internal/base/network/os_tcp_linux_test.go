package network

import (
	"errors"
	"net"
	"testing"

	"golang.org/x/sys/unix"
)

func TestBothEndsOfAConnectionRetransmitSoon(t *testing.T) {
	listener, err := ownStack.Listen(t.Context(), "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	dialed, err := ownStack.Dial(t.Context(), listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer dialed.Close()
	accepted, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer accepted.Close()
	for end, conn := range map[string]net.Conn{"dialed": dialed, "accepted": accepted} {
		socket, _ := conn.(*net.TCPConn).SyscallConn()
		err := socket.Control(func(fd uintptr) {
			if linear, err := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_THIN_LINEAR_TIMEOUTS); linear != 1 {
				t.Errorf("the %s end doubles its timer: %v", end, err)
			}
			// The kernel rounds it up to its tick.
			least, err := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_RTO_MIN_US)
			if !errors.Is(err, unix.ENOPROTOOPT) && (err != nil || int64(least) > 2*leastRetransmitWait.Microseconds()) {
				t.Errorf("the %s end waits %d µs: %v", end, least, err)
			}
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}
