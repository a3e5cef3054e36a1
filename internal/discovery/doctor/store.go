package doctor

import (
	"context"
	"slices"
	"time"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/lookup"
)

// electionPause is the wait before a store with no leader is asked once more.
const electionPause = time.Second

// askStores has every store in lookup say how it is.
func (e *evidence) askStores(ctx context.Context, finder *discovery.Finder, wait time.Duration) {
	lookups, err := lookup.NewClient(ctx, finder, lookup.Config{Interfaces: e.config.Interfaces, Timeout: wait, Logger: e.config.Logger})
	if err != nil {
		e.storesErr = err
		return
	}
	defer lookups.Close()
	e.stores, e.storesErr = admin.All(ctx, lookups)
	if slices.ContainsFunc(e.stores, func(s admin.Status) bool { return !s.Available }) && wake.After(ctx, min(wait, electionPause)) == nil {
		e.stores, e.storesErr = admin.All(ctx, lookups)
	}
}

func (e *evidence) judgeStores() (findings []Finding) {
	switch {
	case e.search != nil:
		return nil
	case e.storesErr != nil:
		return []Finding{{Level: Warning, Check: "store", Detail: "could not be asked: " + e.storesErr.Error()}}
	case len(e.stores) == 0:
		return []Finding{{Level: Note, Check: "store", Detail: "no server keeps one, so spaces, locks and mailboxes do not work"}}
	}
	var told []admin.Problem // Stores of one name share theirs.
	for _, s := range e.stores {
		before := len(findings)
		add := func(level Level, p admin.Problem) {
			if !slices.Contains(told, p) {
				told, findings = append(told, p), append(findings, Finding{Level: level, Check: "store", Subject: s.Name, Detail: p.Detail, Remedy: p.Remedy})
			}
		}
		if outage := s.Outage(); outage != nil {
			add(Fault, *outage)
		}
		for _, p := range s.Problems {
			add(Fault, p)
		}
		for _, p := range s.Weaknesses() {
			add(Warning, p)
		}
		if len(findings) == before && len(s.Problems) == 0 {
			findings = append(findings, Finding{Level: OK, Check: "store", Subject: s.Name, Detail: "has a leader, and takes writes"})
		}
	}
	return findings
}
