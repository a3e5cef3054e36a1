package storehost

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/replica"
	"github.com/djinn/djinn/internal/storeadmin"
	"github.com/djinn/djinn/remote"
)

var errInMemory = fault.Invalidf("a store that is kept in memory has one member only")

// methods returns what s offers to storeadmin and to other members.
func (h *Host) methods(s *seat) remote.Methods {
	return remote.Methods{
		storeadmin.MethodStatus: remote.Func(func(ctx context.Context, _ struct{}) (storeadmin.Status, error) {
			return h.status(ctx, s), nil
		}),
		storeadmin.MethodClaim: admin("cluster", func(ctx context.Context, _ struct{}) (storeadmin.Status, error) {
			if err := h.readyToGrow(ctx, s); err != nil {
				return storeadmin.Status{}, err
			}
			if n := len(s.peers()); n >= replica.MaxMembers {
				return storeadmin.Status{}, fault.Limit("members of a store", n+1, replica.MaxMembers)
			}
			return h.status(ctx, s), nil
		}),
		storeadmin.MethodAdd:     h.changeMethod(s, func(ctx context.Context, id uuid.UUID) error { return s.member.Add(ctx, id) }),
		storeadmin.MethodPromote: h.changeMethod(s, func(ctx context.Context, id uuid.UUID) error { return s.member.Promote(ctx, id) }),
		storeadmin.MethodRemove: admin("cluster", func(ctx context.Context, member storeadmin.Subject) (struct{}, error) {
			if s.member == nil {
				return struct{}{}, errInMemory
			}
			return struct{}{}, s.member.Remove(ctx, member.ID)
		}),
		storeadmin.MethodRecover: admin("cluster", func(ctx context.Context, _ struct{}) (storeadmin.Status, error) {
			return h.replaceSeat(ctx, s, func(ctx context.Context) error { return h.recover(ctx, s) })
		}),
		storeadmin.MethodBackup: remote.StreamFunc(s.backup),
		storeadmin.MethodRestore: admin("backup", func(ctx context.Context, part storeadmin.Part) (storeadmin.Status, error) {
			return h.restorePart(ctx, s, part)
		}),
	}
}

// admin makes a method for those whom the ACL lets do the job.
func admin[A, R any](job string, f func(context.Context, A) (R, error)) remote.Method {
	return remote.Func(func(ctx context.Context, arg A) (result R, err error) {
		if err := secure.Allow(ctx, secure.Admin, job); err != nil {
			return result, err
		}
		return f(ctx, arg)
	})
}

func (h *Host) changeMethod(s *seat, change func(context.Context, uuid.UUID) error) remote.Method {
	return admin("cluster", func(ctx context.Context, member storeadmin.Subject) (struct{}, error) {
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
func (h *Host) status(ctx context.Context, s *seat) storeadmin.Status {
	available := s.log.Barrier(ctx) == nil
	own := s.describe()
	status := storeadmin.Status{
		Name: own.Name, ID: own.Store, Epoch: own.Epoch, Provisional: own.Provisional,
		Memory: s.member == nil, Available: available,
	}
	peers := s.peers()
	if !slices.ContainsFunc(peers, func(p replica.Peer) bool { return p.ID == s.id }) {
		peers = append(peers, replica.Peer{ID: s.id, Reachable: true})
	}
	for _, peer := range peers {
		where := h.whereabouts(peer.ID)
		m := storeadmin.Member{ID: peer.ID, Host: where.Host, Role: storeadmin.Follower, Reachable: peer.Reachable}
		if len(where.Addrs) > 0 {
			m.Addr = where.Addrs[0]
		}
		if available && peer.Behind > 0 {
			m.Behind = peer.Behind - 1 // The proof was an entry, which only a majority need have yet.
		}
		if !peer.Voter {
			m.Role = storeadmin.Joining
		}
		if peer.ID == s.id {
			m.Host, m.Problem = h.hostname, s.problem()
			if available {
				m.Role = storeadmin.Leader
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
