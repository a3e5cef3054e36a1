package raftlog

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/wire"
)

// versionReview is how often a store that is not at the newest version looks at its members'.
const versionReview = 200 * time.Millisecond

// ErrHalted says that a member met an entry that it cannot apply, and has stopped.
var ErrHalted = errors.New("this member of the store has stopped, and its server must be upgraded")

// Version is the store's logged version. It is 0 on a member that has yet to get its first snapshot.
func (l *Log[R]) Version() wire.Version { return l.state.version.Load() }

// Require fails with wire.ErrUpgrade, and names the members to upgrade, unless the store has reached version.
func (l *Log[R]) Require(version wire.Version) error {
	if l.Version() >= version {
		return nil
	}
	if leading, _ := l.Leading(); !leading {
		return ErrNotLeader
	}
	lacking := l.lacking(version)
	if len(lacking) == 0 {
		return fault.Errorf(ErrNotLeader, "the store is about to move to version %d", version)
	}
	return fault.Errorf(wire.ErrUpgrade, "this needs store version %d, and the store stays at %d until every member has that: upgrade %s",
		version, l.Version(), strings.Join(lacking, " and "))
}

// membersLacking names the members that are not known to have a version.
func (m *Member[R]) membersLacking(version wire.Version) (names []string) {
	for _, peer := range m.Peers() {
		switch {
		case !peer.Reachable:
			names = append(names, m.name(peer.ID)+" (out of reach; start or remove it)")
		case peer.Version < version:
			names = append(names, m.name(peer.ID))
		}
	}
	return names
}

func (m *Member[R]) name(id uuid.UUID) string {
	if m.hostOf != nil && m.hostOf(id) != "" {
		return fmt.Sprintf("member %.8s on %s", id, m.hostOf(id))
	}
	return fmt.Sprintf("member %.8s", id)
}

// commonVersion is the highest that all members have. One that is out of reach may have been downgraded.
func (m *Member[R]) commonVersion() wire.Version {
	common := wire.Newest
	for _, peer := range m.Peers() {
		if !peer.Reachable {
			return 0
		}
		common = min(common, peer.Version)
	}
	return common
}

// raiseVersion has a leader log the version that all members have, if that is news.
func (m *Member[R]) raiseVersion() {
	if common := m.commonVersion(); common > m.Version() {
		if _, err := m.commitToRaft(&logEntry{version: common}); err == nil { // or else keepVersion tries again
			m.logger.Info("every member has a new store version, so the store moves to it", "version", common)
		}
	}
}

// keepVersion raises the version as members are upgraded or removed.
func (m *Member[R]) keepVersion(ctx context.Context) {
	for m.Version() < wire.Newest && wake.After(ctx, versionReview) == nil {
		if leading, _ := m.Leading(); leading && wake.Send(ctx, m.changing, struct{}{}) == nil {
			m.raiseVersion()
			<-m.changing
		}
	}
}

// Halted says why this member applies no more entries, and is nil while it does.
func (m *Member[R]) Halted() error { return m.fsm.err() }

// stopIfHalted cuts a member that has halted off from the others, so that it neither leads nor votes.
func (m *Member[R]) stopIfHalted(ctx context.Context) {
	if wake.On(ctx, m.fsm.halted) == nil {
		m.logger.Error(m.Halted().Error())
		m.stop()
		_ = m.transport.Close() // It never fails.
	}
}

// announcement starts the address in the answer to a heartbeat, and a member's
// newest version follows. Raft reads no address from an answer. Members that have
// only version 1 announce nothing.
const announcement = "version "

// SetHeartbeatHandler has this member announce its version to the leader.
func (t *transport) SetHeartbeatHandler(handle func(raft.RPC)) {
	t.NetworkTransport.SetHeartbeatHandler(func(rpc raft.RPC) {
		answered, caller := make(chan raft.RPCResponse, 1), rpc.RespChan
		rpc.RespChan = answered
		handle(rpc)
		select {
		case answer := <-answered:
			if response, ok := answer.Response.(*raft.AppendEntriesResponse); ok {
				response.Addr = fmt.Append(nil, announcement, wire.Newest)
			}
			caller <- answer
		default: // Raft has shut down.
		}
	})
}

func isHeartbeat(request *raft.AppendEntriesRequest) bool {
	return request.PrevLogEntry == 0 && len(request.Entries) == 0 && request.LeaderCommitIndex == 0
}

func announced(response *raft.AppendEntriesResponse) wire.Version {
	text, ok := strings.CutPrefix(string(response.Addr), announcement)
	version, err := strconv.ParseUint(text, 10, 32)
	if !ok || err != nil {
		return wire.Version1
	}
	return wire.Version(version)
}

// heartbeat sends one, and notes the version that the peer announces.
func (t *transport) heartbeat(id raft.ServerID, target raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	err := t.NetworkTransport.AppendEntries(id, target, request, response)
	t.update(id, func(p *progress) {
		if p.confirmed = err == nil; p.confirmed {
			p.version = announced(response)
		}
	})
	return err
}

// admit keeps the store's data from a peer that is too old for it. After any
// failure the peer is asked again, since it may have restarted as another program.
func (t *transport) admit(id raft.ServerID, target raft.ServerAddress, header raft.RPCHeader, term uint64) error {
	if !t.progress(id).confirmed {
		if err := t.heartbeat(id, target, &raft.AppendEntriesRequest{RPCHeader: header, Term: term}, new(raft.AppendEntriesResponse)); err != nil {
			return err
		}
	}
	if t.progress(id).version < t.storeVersion() {
		return wire.ErrUpgrade
	}
	return nil
}

// admitted reports whether admit would pass at once.
func (t *transport) admitted(id raft.ServerID) bool {
	p := t.progress(id)
	return p.confirmed && p.version >= t.storeVersion()
}
