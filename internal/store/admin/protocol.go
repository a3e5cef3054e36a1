// Package admin asks stores how they are, changes their members, and makes
// and restores backups. It also defines the methods that this takes.
package admin

import (
	"slices"

	"github.com/google/uuid"
)

// The methods of a member's item, besides those of the store itself.
const (
	// MethodStatus gives the member's [Status].
	MethodStatus = "cluster/status"
	// MethodClaim settles a provisional store, ahead of a [Joiner], and gives its Status.
	MethodClaim = "cluster/claim"
	// MethodAdd, MethodPromote and MethodRemove ask the leader to change a [Subject].
	MethodAdd     = "cluster/add"
	MethodPromote = "cluster/promote"
	MethodRemove  = "cluster/remove"
	// MethodRecover makes a member that has no leader the store's only one.
	MethodRecover = "cluster/recover"
	// MethodBackup streams a snapshot from the leader, as bytes.
	MethodBackup = "backup/read"
	// MethodRestore takes each [Part] of a backup in turn.
	MethodRestore = "backup/restore"
	// MethodRetire stops a member for good, given a memberitem.Retirement. At the
	// item of retired data, which also has MethodStatus and MethodBackup, it replaces that.
	MethodRetire = "cluster/retire"
	// MethodOrigins gives what the store took over from earlier epochs.
	MethodOrigins = "cluster/origins"
	// MethodMove, of retired data, writes its tuples to the store that a Subject names, and gives [Moved].
	MethodMove = "retired/move"
	// MethodProgress, of retired data, gives a number that is higher for a later copy.
	MethodProgress = "retired/progress"
	// MethodJoin, of a spare's item, has it join the store that a Subject names.
	// It gives the Subject that is the new member.
	MethodJoin = "cluster/join"
)

// PartSize is how many bytes of a backup travel at once.
const PartSize = 256 << 10

// A Subject is the member or store that a call is about.
type Subject struct{ ID uuid.UUID }

// A Part is a piece of a backup that is being restored.
type Part struct {
	Upload uuid.UUID
	Offset int64
	Data   []byte
	Last   bool
	// Force allows the loss of what the store holds.
	Force bool
}

// Status describes a store.
type Status struct {
	Name        string    `json:"name"`
	ID          uuid.UUID `json:"id"`
	Epoch       uint64    `json:"epoch"`
	Version     uint32    `json:"version"`
	Provisional bool      `json:"provisional"`
	Memory      bool      `json:"memory"`
	// Available says that the status comes from a leader with a majority.
	Available bool     `json:"available"`
	Members   []Member `json:"members"`
	// Retired and Problems concern every store of the name. The asker adds them.
	Retired  []Retired `json:"retired,omitempty"`
	Problems []Problem `json:"problems,omitempty"`
}

// A Role is what a server does for a store.
type Role string

// A member that is joining has no vote yet. A spare is no member, but could be added.
// A server is stopped if it cannot start its member.
const (
	Leader   Role = "leader"
	Follower Role = "follower"
	Joining  Role = "joining"
	Spare    Role = "spare"
	Stopped  Role = "stopped"
)

// A Member is one server of a store.
type Member struct {
	ID   uuid.UUID `json:"id"`
	Host string    `json:"host"`
	Addr string    `json:"addr"`
	Role Role      `json:"role"`
	// Reachable is as the leader sees it or, with no leader, as the asker does.
	Reachable bool `json:"reachable"`
	// Behind counts the log entries that the member has yet to store.
	Behind uint64 `json:"behind"`
	// LagSeconds bounds the age of the oldest of those.
	LagSeconds float64 `json:"lag_seconds,omitempty"`
	// Version is the newest store version that the member has, if that is known.
	Version uint32 `json:"version,omitempty"`
	// Problem tells of a disk that refuses writes.
	Problem string `json:"problem,omitempty"`
}

// Member finds a member by its ID.
func (s Status) Member(id uuid.UUID) (Member, bool) {
	if i := slices.IndexFunc(s.Members, func(m Member) bool { return m.ID == id }); i >= 0 {
		return s.Members[i], true
	}
	return Member{}, false
}

// Voters counts the members that have a vote.
func (s Status) Voters() (n int) {
	for _, m := range s.Members {
		if m.Role == Leader || m.Role == Follower {
			n++
		}
	}
	return n
}
