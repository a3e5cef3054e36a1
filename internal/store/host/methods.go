package host

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/store/machine"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/internal/store/raftlog"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
)

var errInMemory = fault.Invalidf("a store that is kept in memory has one member only")

// clientMethods returns the store's own methods, for as long as m has the right to offer them.
func (h *Host) clientMethods(m *localMember) remote.Methods {
	methods := m.service.Methods()
	methods[wire.LeasePrefix+"/renew"] = remote.Func(func(ctx context.Context, leases []leasing.Lease) ([]time.Duration, error) {
		return h.renew(ctx, m, leases)
	})
	return methods.Guard(m.admit)
}

// methods returns what m offers to package admin and to other members.
func (h *Host) methods(m *localMember) remote.Methods {
	return remote.Methods{
		admin.MethodStatus: remote.Func(func(ctx context.Context, _ struct{}) (admin.Status, error) {
			return h.status(ctx, m), nil
		}),
		admin.MethodClaim: adminMethod("cluster", func(ctx context.Context, joiner admin.Joiner) (admin.Status, error) {
			if version := m.log.Version(); version > max(joiner.Version, 1) {
				return admin.Status{}, fault.Invalidf("the store has version %d, which is too new for this server: upgrade its Djinn", version)
			}
			if err := h.readyToGrow(ctx, m); err != nil {
				return admin.Status{}, err
			}
			if n := len(m.peers()); n >= raftlog.MaxMembers {
				return admin.Status{}, fault.Limit("members of a store", n+1, raftlog.MaxMembers)
			}
			return h.status(ctx, m), nil
		}),
		admin.MethodAdd:     h.changeMethod(m, func(ctx context.Context, id uuid.UUID) error { return m.raft.Add(ctx, id) }),
		admin.MethodPromote: h.changeMethod(m, func(ctx context.Context, id uuid.UUID) error { return m.raft.Promote(ctx, id) }),
		admin.MethodRemove: adminMethod("cluster", func(ctx context.Context, member admin.Subject) (struct{}, error) {
			if m.raft == nil {
				return struct{}{}, errInMemory
			}
			return struct{}{}, m.raft.Remove(ctx, member.ID)
		}),
		admin.MethodRecover: adminMethod("cluster", func(ctx context.Context, _ struct{}) (admin.Status, error) {
			return h.replaceMember(ctx, m, func(ctx context.Context) error { return h.recover(ctx, m) })
		}),
		admin.MethodRetire: adminMethod("cluster", func(ctx context.Context, note memberitem.Retirement) (struct{}, error) {
			return struct{}{}, h.do(ctx, func(ctx context.Context) error {
				if h.current.Load() != m {
					return raftlog.ErrNotLeader
				}
				return h.retire(ctx, m, note)
			})
		}),
		admin.MethodOrigins: adminMethod("cluster", func(context.Context, struct{}) ([]machine.Origin, error) {
			return m.machine.Origins(), nil
		}),
		admin.MethodBackup: remote.StreamFunc(m.backup),
		admin.MethodRestore: adminMethod("backup", func(ctx context.Context, part admin.Part) (admin.Status, error) {
			return h.restorePart(ctx, m, part)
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

func (h *Host) changeMethod(m *localMember, change func(context.Context, uuid.UUID) error) remote.Method {
	return adminMethod("cluster", func(ctx context.Context, member admin.Subject) (struct{}, error) {
		if err := h.readyToGrow(ctx, m); err != nil {
			return struct{}{}, err
		}
		return struct{}{}, change(ctx, member.ID)
	})
}

func (h *Host) readyToGrow(ctx context.Context, m *localMember) error {
	if m.raft == nil {
		return errInMemory
	}
	return h.establish(ctx, m)
}

// status is this member's view. A leader first proves that it is one.
func (h *Host) status(ctx context.Context, m *localMember) admin.Status {
	available := m.retirement.Load() == nil && m.log.Barrier(ctx) == nil
	own := m.describe()
	status := admin.Status{
		Name: own.Name, ID: own.Store, Epoch: own.Epoch, Provisional: own.Provisional,
		Memory: m.raft == nil, Available: available, Version: m.log.Version(),
	}
	peers := m.peers()
	if !slices.ContainsFunc(peers, m.is) {
		peers = append(peers, raftlog.Peer{ID: m.id, Reachable: true, Version: wire.Newest})
	}
	for _, peer := range peers {
		where := h.location(peer.ID)
		row := admin.Member{ID: peer.ID, Host: where.Host, Role: admin.Follower, Reachable: peer.Reachable, Version: peer.Version}
		if len(where.Addrs) > 0 {
			row.Addr = where.Addrs[0]
		}
		if available && peer.Behind > 0 {
			row.LagSeconds = peer.Lag.Truncate(time.Second).Seconds()
			row.Behind = peer.Behind
		}
		if !peer.Voter {
			row.Role = admin.Joining
		}
		if peer.ID == m.id {
			row.Host, row.Problem = h.hostname, h.problem(m)
			if available {
				row.Role = admin.Leader
			}
		}
		status.Members = append(status.Members, row)
	}
	return status
}

// problem says what keeps m from taking writes.
func (h *Host) problem(m *localMember) string {
	if m.raft != nil {
		if err := cmp.Or(m.raft.Halted(), m.raft.DiskError(), h.disk.check()); err != nil {
			return err.Error()
		}
	}
	return ""
}
