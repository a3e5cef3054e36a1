package network

import (
	"net"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

// joinAtGroup binds the group's own address. Package net would bind the wildcard
// instead, and so take the unicast answers meant for this host's Avahi.
func joinAtGroup(iface Interface, group netip.AddrPort) (*net.UDPConn, error) {
	conn, err := bindGroup(iface, group)
	if err != nil {
		return nil, err
	}
	if addr := net.UDPAddrFromAddrPort(group); group.Addr().Is4() {
		err = ipv4.NewPacketConn(conn).JoinGroup(iface.std(), addr)
	} else {
		err = ipv6.NewPacketConn(conn).JoinGroup(iface.std(), addr)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func bindGroup(iface Interface, group netip.AddrPort) (*net.UDPConn, error) {
	ip, port := group.Addr(), int(group.Port())
	family := unix.AF_INET6
	var local unix.Sockaddr = &unix.SockaddrInet6{Addr: ip.As16(), Port: port, ZoneId: uint32(iface.Index)}
	if ip.Is4() {
		family, local = unix.AF_INET, &unix.SockaddrInet4{Addr: ip.As4(), Port: port}
	}

	syscall.ForkLock.RLock() // No child may inherit the socket.
	fd, err := unix.Socket(family, unix.SOCK_DGRAM, unix.IPPROTO_UDP)
	if err == nil {
		unix.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	file := os.NewFile(uintptr(fd), "multicast")
	defer file.Close()

	// Other programs on the port may have set either option.
	for _, option := range []int{unix.SO_REUSEADDR, unix.SO_REUSEPORT} {
		if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, option, 1); err != nil {
			return nil, os.NewSyscallError("setsockopt", err)
		}
	}
	if err := receiveOnlyFrom(fd, iface, ip); err != nil {
		return nil, os.NewSyscallError("setsockopt", err)
	}
	if err := unix.Bind(fd, local); err != nil {
		return nil, os.NewSyscallError("bind", err)
	}
	conn, err := net.FilePacketConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UDPConn), nil
}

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
