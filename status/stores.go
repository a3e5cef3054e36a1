package status

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/lookup"
)

// electionPause is how long a store with no leader gets to choose one.
const electionPause = time.Second

// askStores judges each store. Gone has those of Djinn's own services that have lately gone.
func (s *survey) askStores(ctx context.Context, gone []lookup.Item) {
	stores, err := admin.All(ctx, s.node.Client)
	if slices.ContainsFunc(stores, func(st admin.Status) bool { return !st.Available }) && wake.After(ctx, electionPause) == nil {
		stores, err = admin.All(ctx, s.node.Client)
	}
	if err != nil {
		s.note("the stores could not be asked: %v", err)
		return
	}
	// A store whose every server is down is no longer in lookup.
	for _, l := range memberitem.Listings(slices.DeleteFunc(gone, func(item lookup.Item) bool { return !item.Is(memberitem.Type) })) {
		if !l.Provisional && !slices.ContainsFunc(stores, func(st admin.Status) bool { return st.Name == l.Name }) {
			stores = append(stores, admin.Status{Name: l.Name})
		}
	}
	for _, st := range stores {
		s.judgeStore(st)
	}
	if slices.ContainsFunc(stores, func(st admin.Status) bool { return st.Available }) {
		if s.Counts.StoreCounts, err = s.countStore(ctx); err != nil {
			s.note("what the store holds could not be counted: %v", err)
		}
	}
}

func (s *survey) judgeStore(st admin.Status) {
	outage := st.Outage()
	store := Store{Name: st.Name, Available: outage == nil, Version: int(st.Version), Members: st.Voters()}
	for _, m := range st.Members {
		if m.Reachable && (m.Role == admin.Leader || m.Role == admin.Follower) {
			store.Reachable++
		}
		if m.Role == admin.Leader && st.Available {
			store.Leader = m.Host
		}
	}
	s.Stores = append(s.Stores, store)
	if outage != nil {
		s.problem(outage.Detail, outage.Remedy)
	}
	for _, p := range st.Problems {
		s.problem(p.Detail, p.Remedy)
	}
	for _, p := range st.Weaknesses() {
		s.problem(fmt.Sprintf("store %q: %s", st.Name, p.Detail), p.Remedy)
	}
}

func (s *survey) countStore(ctx context.Context) (*StoreCounts, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	spaces, err := s.node.Store().Spaces(ctx)
	if err != nil {
		return nil, err
	}
	mailboxes, err := s.node.Mailboxes(ctx)
	if err != nil {
		return nil, err
	}
	counts, names := &StoreCounts{Mailboxes: len(mailboxes)}, map[string]bool{}
	for _, info := range spaces {
		names[strings.TrimSuffix(info.Name, wire.FailedSuffix)] = true
		counts.Tuples += info.Tuples + info.Claimed
		if queue, failed := strings.CutSuffix(info.Name, wire.FailedSuffix); failed && info.Tuples > 0 {
			counts.Failed += info.Tuples
			s.problem(fmt.Sprintf("workers have given up on %d of the tuples of space %q", info.Tuples, queue),
				retryAdvice(queue))
		}
	}
	counts.Spaces = len(names)
	return counts, nil
}

var shellWord = regexp.MustCompile(`^\w[\w./:-]*$`)

// retryAdvice is pasted into shells, so it leaves out a name that one would read as something else.
func retryAdvice(queue string) string {
	if !shellWord.MatchString(queue) {
		queue = "SPACE"
	}
	return fmt.Sprintf("mend the cause and run 'djinn space retry %s', or drop them with 'djinn space delete %s'", queue, queue+wire.FailedSuffix)
}
