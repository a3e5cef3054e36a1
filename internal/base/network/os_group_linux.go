package network

import (
	"net/netip"

	"golang.org/x/sys/unix"
)

// receiveOnlyFrom stops Linux from handing the socket the group's packets from
// interfaces that only other sockets joined.
func receiveOnlyFrom(fd int, iface Interface, group netip.Addr) error {
	switch {
	case group.Is4():
		// The option alone is not enough on recent kernels: a packet can go to another
		// interface's socket on the same port. Before 5.7 only root may name a device.
		_ = unix.BindToDevice(fd, iface.Name)
		return unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_MULTICAST_ALL, 0)
	case group.IsLinkLocalMulticast():
		return nil // Binding with a zone does it.
	default:
		return unix.BindToDevice(fd, iface.Name)
	}
}
