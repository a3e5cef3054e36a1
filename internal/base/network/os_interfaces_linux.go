package network

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/djinn/djinn/internal/base/wake"
)

func (osStack) Interfaces() ([]Interface, error) {
	links, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	addrs, err := addrsByIndex()
	if err != nil {
		return nil, os.NewSyscallError("netlink", err)
	}
	all := make([]Interface, len(links))
	for i, link := range links {
		all[i] = Interface{Index: link.Index, Name: link.Name, MTU: link.MTU, Flags: link.Flags, Addrs: addrs[link.Index]}
	}
	return all, nil
}

// addrsByIndex reads the address table once. Package net reads all of it for
// each interface, and does not tell which addresses are tentative.
func addrsByIndex() (map[int][]netip.Prefix, error) {
	table, err := syscall.NetlinkRIB(unix.RTM_GETADDR, unix.AF_UNSPEC)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseNetlinkMessage(table)
	if err != nil {
		return nil, err
	}
	addrs := make(map[int][]netip.Prefix)
	for _, message := range messages {
		if message.Header.Type != unix.RTM_NEWADDR {
			continue
		}
		var header unix.IfAddrmsg
		if _, err := binary.Decode(message.Data, binary.NativeEndian, &header); err != nil {
			return nil, err
		}
		// A tentative address cannot be bound yet. A temporary one rotates, is
		// meant to stay private, and always has a lasting one beside it.
		if header.Family == unix.AF_INET6 && header.Flags&(unix.IFA_F_TENTATIVE|unix.IFA_F_TEMPORARY) != 0 {
			continue
		}
		attrs, err := syscall.ParseNetlinkRouteAttr(&message)
		if err != nil {
			return nil, err
		}
		if addr := localAddr(attrs); addr.IsValid() {
			index := int(header.Index)
			addrs[index] = append(addrs[index], netip.PrefixFrom(addr, int(header.Prefixlen)))
		}
	}
	return addrs, nil
}

// localAddr prefers IFA_LOCAL, since on a point-to-point link IFA_ADDRESS is the peer's.
func localAddr(attrs []syscall.NetlinkRouteAttr) (addr netip.Addr) {
	for _, attr := range attrs {
		if attr.Attr.Type == unix.IFA_LOCAL || attr.Attr.Type == unix.IFA_ADDRESS && !addr.IsValid() {
			addr, _ = netip.AddrFromSlice(attr.Value)
		}
	}
	return addr
}

func (osStack) NotifyChanges(ctx context.Context, changed func()) {
	readChanges(ctx, changed)
	wake.Every(ctx, pollInterval, changed) // Some sandboxes forbid the subscription.
}

// readChanges returns when ctx ends or netlink fails.
func readChanges(ctx context.Context, changed func()) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return
	}
	socket := os.NewFile(uintptr(fd), "netlink")
	defer socket.Close()
	const topics = unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR
	if unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: topics}) != nil {
		return
	}
	defer context.AfterFunc(ctx, func() { socket.Close() })()

	var discard [64]byte
	for {
		changed() // The first call covers the time before the subscription.
		// ENOBUFS says that notices were lost, which is a notice too.
		if _, err := socket.Read(discard[:]); err != nil && !errors.Is(err, unix.ENOBUFS) {
			return
		}
	}
}
