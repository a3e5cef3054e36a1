package host

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/store/raftlog"
	"github.com/djinn/djinn/remote"
)

var errInMemory = fault.Invalidf("a store that is kept in memory has one member only")

// methods returns what s offers to package admin and to other members.
func (h *Host) methods(s *seat) remote.Methods {
	return remote.Methods{
		admin.MethodStatus: remote.Func(func(ctx context.Context, _ struct{}) (admin.Status, error) {
			return h.status(ctx, s), nil
		}),
		admin.MethodClaim: adminMethod("cluster", func(ctx context.Context, _ struct{}) (admin.Status, error) {
			if err := h.readyToGrow(ctx, s); err != nil {
				return admin.Status{}, err
			}
			if n := len(s.peers()); n >= raftlog.MaxMembers {
				return admin.Status{}, fault.Limit("members of a store", n+1, raftlog.MaxMembers)
			}
			return h.status(ctx, s), nil
		}),
		admin.MethodAdd:     h.changeMethod(s, func(ctx context.Context, id uuid.UUID) error { return s.member.Add(ctx, id) }),
		admin.MethodPromote: h.changeMethod(s, func(ctx context.Context, id uuid.UUID) error { return s.member.Promote(ctx, id) }),
		admin.MethodRemove: adminMethod("cluster", func(ctx context.Context, member admin.Subject) (struct{}, error) {
			if s.member == nil {
				return struct{}{}, errInMemory
			}
			return struct{}{}, s.member.Remove(ctx, member.ID)
		}),
		admin.MethodRecover: adminMethod("cluster", func(ctx context.Context, _ struct{}) (admin.Status, error) {
			return h.replaceSeat(ctx, s, func(ctx context.Context) error { return h.recover(ctx, s) })
		}),
		admin.MethodBackup: remote.StreamFunc(s.backup),
		admin.MethodRestore: adminMethod("backup", func(ctx context.Context, part admin.Part) (admin.Status, error) {
			return h.restorePart(ctx, s, part)
		}),
	}
}

// adminMethod makes a method for those whom the ACL lets do the job.
func adminMethod[A, R any](job string, f func(context.Context, A) (R, error)) remote.Method {
	return remote.Func(func(ctx context.Context, arg A) (result R, err error) {
		if err := secure.Allow(ctx, secure.Admin, job); err != nil {
			return result, err
		}
		return f(ctx, arg)
	})
}

func (h *Host) changeMethod(s *seat, change func(context.Context, uuid.UUID) error) remote.Method {
	return adminMethod("cluster", func(ctx context.Context, member admin.Subject) (struct{}, error) {
		if err := h.readyToGrow(ctx, s); err != nil {
			return struct{}{}, err
		}
		return struct{}{}, change(ctx, member.ID)
	})
}

func (h *Host) readyToGrow(ctx context.Context, s *seat) error {
	if s.member == nil {
		return errInMemory
	}
	return h.establish(ctx, s)
}

// status is this member's view. A leader first proves that it is one.
func (h *Host) status(ctx context.Context, s *seat) admin.Status {
	available := s.log.Barrier(ctx) == nil
	own := s.describe()
	status := admin.Status{
		Name: own.Name, ID: own.Store, Epoch: own.Epoch, Provisional: own.Provisional,
		Memory: s.member == nil, Available: available,
	}
	peers := s.peers()
	if !slices.ContainsFunc(peers, func(p raftlog.Peer) bool { return p.ID == s.id }) {
		peers = append(peers, raftlog.Peer{ID: s.id, Reachable: true})
	}
	for _, peer := range peers {
		where := h.whereabouts(peer.ID)
		m := admin.Member{ID: peer.ID, Host: where.Host, Role: admin.Follower, Reachable: peer.Reachable}
		if len(where.Addrs) > 0 {
			m.Addr = where.Addrs[0]
		}
		if available && peer.Behind > 0 {
			m.Behind = peer.Behind - 1 // The proof was an entry, which only a majority need have yet.
		}
		if !peer.Voter {
			m.Role = admin.Joining
		}
		if peer.ID == s.id {
			m.Host, m.Problem = h.hostname, s.problem()
			if available {
				m.Role = admin.Leader
			}
		}
		status.Members = append(status.Members, m)
	}
	return status
}

func (s *seat) problem() string {
	if s.member != nil {
		if err := s.member.DiskError(); err != nil {
			return err.Error()
		}
	}
	return ""
}
