package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/store/memberitem"
)

// A Problem is something that an operator must mend.
type Problem struct {
	Detail string `json:"detail"`
	Remedy string `json:"remedy"`
}

func (p Problem) String() string { return p.Detail + "; " + p.Remedy }

// Retired is the data of a member that serves no more.
type Retired struct {
	// ID is the member's.
	ID    uuid.UUID `json:"id"`
	Host  string    `json:"host"`
	Addr  string    `json:"addr"`
	Store uuid.UUID `json:"store"`
	Epoch uint64    `json:"epoch"`
	// Settled says that 'djinn cluster retire' has been run for it.
	Settled bool `json:"settled"`
}

func retiredOf(l memberitem.Listing) Retired {
	return Retired{ID: l.ID, Host: l.Host, Addr: l.Addr(), Store: l.Store, Epoch: l.Epoch, Settled: l.Retirement().Settled}
}

func named(listings []memberitem.Listing, name string) []memberitem.Listing {
	return slices.DeleteFunc(slices.Clone(listings), func(l memberitem.Listing) bool { return l.Name != name })
}

func where(l memberitem.Listing) string {
	if l.Addr() == "" {
		return l.Host
	}
	return fmt.Sprintf("%s (%s)", l.Host, l.Addr())
}

// Problems finds, among the sorted listings of members and of retired data,
// whatever stands beside the one store that a name should mean.
func Problems(name string, members, retired []memberitem.Listing) (problems []Problem) {
	members = named(members, name)
	stores := memberitem.Rivals(members, memberitem.Member{Name: name})
	for _, l := range stores[min(1, len(stores)):] {
		problems = append(problems, Problem{memberitem.Conflict(stores[0].Member, l.Member), memberitem.ConflictRemedy(stores[0].Member, l.Member)})
	}
	for _, current := range stores {
		for _, l := range members {
			if current.Supersedes(l.Member) && l.Leader {
				problems = append(problems, Problem{
					fmt.Sprintf("store %q is in epoch %d on %s, and still in the earlier epoch %d on %s", name, current.Epoch, where(current), l.Epoch, where(l)),
					fmt.Sprintf("if %s runs an older Djinn, upgrade it, and it stops by itself; %s then moves its tuples over", l.Host, memberitem.RetireCommand(name, l.ID)),
				})
			}
		}
	}
	for _, l := range named(retired, name) {
		r := l.Retirement()
		if r.Settled {
			continue
		}
		successor := cmp.Or(r.SuccessorHost, "another server")
		if i := slices.IndexFunc(stores, func(s memberitem.Listing) bool { return s.Store == cmp.Or(r.Successor, l.Store) }); i >= 0 {
			successor = where(stores[i])
		}
		problems = append(problems, Problem{
			fmt.Sprintf("store %q has stopped on %s, in epoch %d, because the one on %s took its place; it may hold tuples which that one lacks", name, where(l), l.Epoch, successor),
			memberitem.RetireCommand(name, l.ID) + " moves them over, and the same without --move leaves them where they are",
		})
	}
	return problems
}

// Outage says why the store takes no writes, and is nil if it does.
func (s Status) Outage() *Problem {
	flag := memberitem.StoreFlag(s.Name)
	for _, m := range s.Members {
		if m.Problem != "" && (m.Role == Leader || m.Role == Stopped && !s.Available) {
			return &Problem{fmt.Sprintf("store %q takes no writes: on %s, %s", s.Name, m.Host, m.Problem), m.Remedy()}
		}
	}
	switch {
	case s.Available:
		return nil
	case s.Voters() == 0:
		return &Problem{
			fmt.Sprintf("no server keeps store %q now, and a spare has none of its data", s.Name),
			fmt.Sprintf("start its server again; if that is lost for good, start 'djinn serve%s' with a new --state, and run 'djinn restore FILE%[1]s'", flag),
		}
	}
	return &Problem{
		fmt.Sprintf("store %q has no leader: a majority of its members is out of reach", s.Name),
		"start them again; if they are lost for good, see 'djinn cluster recover --help'",
	}
}

// Weaknesses lists what ails the followers of a store that is available.
func (s Status) Weaknesses() (problems []Problem) {
	for _, m := range s.Members {
		switch {
		case !s.Available || m.Role == Leader:
		case m.Problem != "":
			problems = append(problems, Problem{fmt.Sprintf("on %s, %s", m.Host, m.Problem), m.Remedy()})
		case !m.Reachable:
			problems = append(problems, Problem{
				fmt.Sprintf("the member on %s (%s) is out of reach", m.Host, m.ID),
				"start it again, or if it is lost for good, see `djinn cluster remove --help`",
			})
		case m.Lagging():
			problems = append(problems, Problem{
				fmt.Sprintf("the member on %s is %d entries behind", m.Host, m.Behind),
				"if that lasts, its link or its disk is too slow for the store's writes",
			})
		}
	}
	return problems
}

// Remedy says what to do about the member's Problem.
func (m Member) Remedy() string {
	if strings.Contains(m.Problem, "upgrade") { // It is too old for its store.
		return "restart the server on " + m.Host + " with the newest Djinn that the other members run"
	}
	return fmt.Sprintf("see the log of the server on %s; if its disk is full, make room, and it goes on without a restart", m.Host)
}
