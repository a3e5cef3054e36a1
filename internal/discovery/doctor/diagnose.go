package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/internal/discovery/wire"
	"github.com/djinn/djinn/internal/lookup/peer"
)

// A Level grades a finding.
type Level string

// The levels. A Note needs no action, a Warning may, and a Fault does.
const (
	OK      Level = "ok"
	Note    Level = "note"
	Warning Level = "warning"
	Fault   Level = "fault"
)

const sameKeyRemedy = "give both machines the same key, or certificates from one CA, with --key-file (or DJINN_KEY_FILE)"

// A Finding is the result of one check. Its text may come from other machines.
type Finding struct {
	Level Level `json:"level"`
	// Check is "interface", "multicast", "registrar", "peer", "stock-client", "store" or "verdict".
	Check   string `json:"check"`
	Subject string `json:"subject,omitempty"`
	Detail  string `json:"detail"`
	Remedy  string `json:"remedy,omitempty"`
	// Addrs and Groups are set where the subject has them.
	Addrs  []string `json:"addrs,omitempty"`
	Groups []string `json:"groups,omitempty"`
}

// A Report ends with the verdict.
type Report struct {
	Findings []Finding
	// Err is nil if nothing is at fault. With no registrar in reach it is the error that any query would give.
	Err error
}

func (e *evidence) multicasts() bool { return len(e.config.Locators) == 0 || e.config.Multicast }

func (e *evidence) used() []network.Interface { return network.Select(e.ifaces, e.config.Interfaces) }

func (e *evidence) confined() bool {
	return len(e.config.Interfaces) > 0 && network.OnlyLoopback(e.used())
}

func (e *evidence) groups() []string {
	if len(e.config.Groups) == 0 {
		return []string{discovery.DefaultGroup}
	}
	return e.config.Groups
}

func (e *evidence) wants(l *candidate) bool {
	return l.locator && len(e.config.Groups) == 0 || slices.ContainsFunc(e.groups(), func(group string) bool {
		return group == discovery.AllGroups || slices.Contains(l.groups, cmp.Or(strings.TrimSpace(group), discovery.DefaultGroup))
	})
}

func (e *evidence) diagnose() Report {
	findings := collect.Map(e.ifaces, e.judgeInterface)
	switch {
	case len(e.used()) == 0:
		findings = append(findings, Finding{Level: Fault, Check: "interface", Detail: "none is in use",
			Remedy: "give --iface (or DJINN_IFACE) the name of one that is up, or leave it out"})
	case network.OnlyLoopback(e.used()) && !e.confined():
		findings = append(findings, Finding{Level: Warning, Check: "interface", Detail: "only the loopback is in use, so no other machine is heard",
			Remedy: "connect this machine to the LAN, or name a tunnel with --iface"})
	}
	if !e.multicasts() {
		findings = append(findings, Finding{Level: Note, Check: "multicast", Detail: "off, because a locator is given; --multicast keeps it on"})
	}
	findings = append(findings, collect.Map(e.links, e.judgeLink)...)
	slices.SortFunc(e.candidates, func(a, b *candidate) int { return cmp.Compare(a.name, b.name) })
	findings = append(findings, collect.Map(e.candidates, e.judgeCandidate)...)
	findings = append(findings, e.judgePeers()...)
	findings = append(findings, e.judgeStockOpinion()...)
	findings = append(findings, e.judgeStores()...)
	verdict, err := e.conclude(findings)
	return Report{Findings: append(findings, verdict), Err: err}
}

func (e *evidence) judgeInterface(iface network.Interface) Finding {
	used, reason := network.Explain(iface, e.config.Interfaces)
	f := Finding{Level: Note, Check: "interface", Subject: iface.Name, Detail: "not used: it " + reason}
	for _, prefix := range iface.Addrs {
		f.Addrs = append(f.Addrs, prefix.String())
	}
	if used {
		f.Level, f.Detail = OK, fmt.Sprintf("used: it %s (%s)", reason, strings.Join(f.Addrs, ", "))
	}
	return f
}

// judgeLink counts trouble on a link as a fault only if no registrar is in reach.
func (e *evidence) judgeLink(link dnssd.LinkStatus) Finding {
	f, trouble := Finding{Level: OK, Check: "multicast", Subject: link.String()}, Warning
	if e.search != nil {
		trouble = Fault
	}
	loopback := slices.ContainsFunc(e.ifaces, func(i network.Interface) bool { return i.Name == link.Interface && i.IsLoopback() })
	switch {
	case link.Err != nil:
		f.Level, f.Detail = trouble, "does not go out: "+link.Err.Error()
		f.Remedy = "let UDP port 5353 out through this machine's firewall, and stop any program that holds that port for itself"
	case link.Heard == 0:
		f.Level, f.Detail = trouble, "goes out, but nothing comes back, not even this machine's own packets"
		f.Remedy = "let UDP port 5353 in through this machine's firewall"
	case loopback:
		f.Detail = "goes out and comes back"
	case link.FromOthers > 0:
		f.Detail = "goes out, and other machines are heard"
	default:
		f.Level, f.Detail = Note, "goes out, but no other machine is heard"
	}
	return f
}

func (e *evidence) judgeCandidate(l *candidate) Finding {
	f := Finding{Level: Fault, Check: "registrar", Subject: l.name, Addrs: l.addrs, Groups: l.groups}
	_, port, _ := net.SplitHostPort(l.addrs[0])
	_, unknownName := errors.AsType[*net.DNSError](l.err)
	switch {
	case l.err == nil && e.wants(l):
		f.Level, f.Detail = OK, fmt.Sprintf("answers at %s, for %s", l.reached, wire.QuoteGroups(l.groups))
	case l.err == nil:
		f.Detail = fmt.Sprintf("at %s is in %s, and this machine looks for %s", l.addrs[0], wire.QuoteGroups(l.groups), wire.QuoteGroups(e.groups()))
		f.Remedy = "to use it, give its group to --group (or DJINN_GROUP)"
		// Another group is no remedy while this machine's own has peers or a server, even a faulty one.
		if !l.locator && (e.search == nil || len(e.peers) > 0 || slices.ContainsFunc(e.candidates, e.wants)) {
			f.Level, f.Remedy = Note, ""
		}
	case errors.Is(l.err, errConfined):
		f.Detail, f.Remedy = l.err.Error(), "leave out --iface (or DJINN_IFACE), or add the interface that leads there"
	case errors.Is(l.err, fault.ErrDenied):
		f.Detail = "its port connects, but the keys do not match: " + l.err.Error()
		f.Remedy = sameKeyRemedy
	case l.connected.Load():
		f.Detail = "its port connects, but no registrar answers there: " + l.err.Error()
		f.Remedy = fmt.Sprintf("check that port %s is the one in the server's \"serving\" log line, and not that of HTTP or DNS; if it is, the server is stalled, or too busy for this --timeout", port)
	case unknownName:
		f.Detail, f.Remedy = l.err.Error(), "check the name's spelling, or give the server's IP address"
	case fault.IsRefused(l.err):
		f.Detail = "its port refuses connections: " + l.err.Error()
		f.Remedy = fmt.Sprintf("check that `djinn serve` runs there, that its log gives port %s, and that no firewall rejects that port", port)
	default:
		f.Detail = fmt.Sprintf("no answer at %s: %v", strings.Join(l.addrs, ", "), l.err)
		f.Remedy = fmt.Sprintf("let TCP port %s in through that machine's firewall; if the address is wrong, start the server with --advertise HOST:PORT", port)
	}
	return f
}

func (e *evidence) judgePeers() []Finding {
	if e.search == nil {
		return nil
	}
	answered := collect.Map(e.peers, func(p peer.Summary) Finding {
		return Finding{Level: OK, Check: "peer", Subject: p.Host, Detail: "answers for its own items at " + p.Addr, Addrs: []string{p.Addr}, Groups: p.Groups}
	})
	f := Finding{Level: Fault, Check: "peer"}
	switch {
	case errors.Is(e.peersErr, peer.ErrCrowded):
		f.Detail, f.Remedy = fmt.Sprintf("more than %d are heard, which is too many to ask one by one", peer.MaxPeers), "run `djinn serve` on any one machine"
	case errors.Is(e.peersErr, fault.ErrDenied):
		f.Detail, f.Remedy = "the keys do not match: "+e.peersErr.Error(), sameKeyRemedy
	case e.peersErr != nil:
		if f.Detail = e.peersErr.Error(); !errors.Is(e.peersErr, discovery.ErrNoRegistrar) {
			f.Detail = "one is heard, but does not answer: " + f.Detail
		}
		f.Remedy = "a peer listens at a free TCP port, so let its program through that machine's firewall"
	default:
		return answered
	}
	return append(answered, f)
}

func (e *evidence) conclude(findings []Finding) (Finding, error) {
	faulty := slices.ContainsFunc(findings, func(f Finding) bool { return f.Level == Fault })
	f := Finding{Level: Fault, Check: "verdict", Detail: "no registrar is in reach"}
	switch {
	case e.search == nil && !faulty:
		f.Level, f.Detail = OK, "a registrar is in reach"
		return f, nil
	case e.search == nil:
		f.Detail, f.Remedy = "a registrar is in reach, but not all is well", "mend the faults above"
		return f, errors.New(f.Detail)
	case faulty:
		f.Remedy = "mend the faults above"
	case len(e.peers) > 0:
		f.Level, f.Detail = Warning, "no registrar is in reach, but peers are, so services can be found and called"
		f.Remedy = "for spaces, locks, mailboxes, the bus and --detach, start one with `djinn serve`"
	case network.OnlyLoopback(e.used()):
		f.Remedy = "start one on this machine with `djinn serve`; no interface in use leads to another"
	case slices.ContainsFunc(e.links, func(link dnssd.LinkStatus) bool { return link.FromOthers > 0 }):
		f.Remedy = "multicast works, so start one with `djinn serve`; if one is running, let UDP port 5353 through its firewall, or give its address with --locator HOST"
	default:
		f.Remedy = "start one with `djinn serve`; if one is running, the network drops multicast (as routers and guest Wi-Fi do), so give its address with --locator HOST"
	}
	return f, e.search
}
