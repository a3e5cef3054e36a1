package network

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// RoutedInterfaces returns those by which the system may send to an IPv4 address. It sends nothing.
// Linux names the one. A socket's source address would not, since a route may borrow another's.
func RoutedInterfaces(to netip.Addr) ([]net.Interface, error) {
	reply, err := askRoute(to)
	if err != nil {
		return nil, os.NewSyscallError("netlink", err)
	}
	attrs, err := syscall.ParseNetlinkRouteAttr(&reply)
	if err != nil {
		return nil, os.NewSyscallError("netlink", err)
	}
	for _, attr := range attrs {
		if attr.Attr.Type == unix.RTA_OIF {
			iface, err := net.InterfaceByIndex(int(binary.NativeEndian.Uint32(attr.Value)))
			if err != nil {
				return nil, err
			}
			return []net.Interface{*iface}, nil
		}
	}
	return nil, errors.New("the route names no interface")
}

// askRoute does what "ip route get" does.
func askRoute(to netip.Addr) (reply syscall.NetlinkMessage, _ error) {
	request := struct {
		Header unix.NlMsghdr
		Route  unix.RtMsg
		Attr   unix.RtAttr
		To     [4]byte
	}{
		unix.NlMsghdr{Type: unix.RTM_GETROUTE, Flags: unix.NLM_F_REQUEST},
		unix.RtMsg{Family: unix.AF_INET, Dst_len: 32},
		unix.RtAttr{Type: unix.RTA_DST, Len: unix.SizeofRtAttr + 4},
		to.As4(),
	}
	request.Header.Len = uint32(binary.Size(request))
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return reply, err
	}
	socket := os.NewFile(uintptr(fd), "netlink")
	defer socket.Close()
	if err := binary.Write(socket, binary.NativeEndian, request); err != nil {
		return reply, err
	}
	packet := make([]byte, os.Getpagesize())
	n, err := socket.Read(packet)
	if err != nil {
		return reply, err
	}
	switch messages, err := syscall.ParseNetlinkMessage(packet[:n]); {
	case err != nil:
		return reply, err
	case len(messages) == 0:
		return reply, unix.EBADMSG
	case messages[0].Header.Type == unix.NLMSG_ERROR:
		return reply, unix.Errno(-int32(binary.NativeEndian.Uint32(messages[0].Data)))
	default:
		return messages[0], nil
	}
}
