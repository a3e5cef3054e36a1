// Package status takes one look at a site: its servers, its stores, what it
// holds, what went missing, and anything wrong with its remedy.
package status

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

// A Report describes a site as one node sees it, and as far as the ACL lets it.
type Report struct {
	// OK says that there are no Problems.
	OK bool `json:"ok"`
	// Servers are those in reach, by host.
	Servers []Server `json:"servers"`
	Stores  []Store  `json:"stores"`
	Counts  Counts   `json:"counts"`
	// Missing has the departures of the last 24 hours that nobody meant, newest first, of services that are not back.
	Missing  []lookup.PastEvent `json:"missing"`
	Problems []Problem          `json:"problems"`
	// Notes tell people what the report leaves out.
	Notes []string `json:"notes"`
}

// A Server is a registrar in reach. One that is too old to say has no Version and no Started.
type Server struct {
	ID      uuid.UUID `json:"id"`
	Host    string    `json:"host"`
	Addr    string    `json:"addr"`
	Version string    `json:"version"`
	Started time.Time `json:"started,omitzero"`
}

// A Store is the health of one store.
type Store struct {
	Name string `json:"name"`
	// Available says that it takes writes.
	Available bool `json:"available"`
	Version   int  `json:"version"`
	// Members counts those that have a vote, and Reachable those of them that answer.
	Members   int `json:"members"`
	Reachable int `json:"reachable"`
	// Leader is the host of the leader, if there is one.
	Leader string `json:"leader"`
}

// Counts says how much the site holds. Djinn's own services are left out.
type Counts struct {
	Services int `json:"services"`
	Types    int `json:"types"`
	// StoreCounts is nil if the node's store could not be asked.
	*StoreCounts
}

// StoreCounts says how much the node's store holds.
type StoreCounts struct {
	// Spaces counts a space and that of its failures as one.
	Spaces int `json:"spaces"`
	Tuples int `json:"tuples"`
	// Failed counts those of Tuples that workers have given up on.
	Failed    int `json:"failed"`
	Mailboxes int `json:"mailboxes"`
}

// A Problem is something that an operator should mend.
type Problem struct {
	Detail string `json:"detail"`
	Remedy string `json:"remedy"`
}

// Check examines the node's site. What is down or out of reach is in the report, even if that
// is every server. It fails only if ctx ends, the node is closed, or the group refuses the node.
func Check(ctx context.Context, node *djinn.Node) (Report, error) {
	s := survey{node: node, Report: Report{
		Servers: []Server{}, Stores: []Store{}, Missing: []lookup.PastEvent{}, Problems: []Problem{}, Notes: []string{},
	}}
	finding, cancel := context.WithTimeout(ctx, node.Timeout())
	defer cancel()
	registrars, err := node.Finder().Await(finding)
	switch {
	case ctx.Err() != nil:
		return Report{}, ctx.Err()
	case errors.Is(err, remote.ErrDenied), errors.Is(err, remote.ErrClosed):
		return Report{}, err
	case err != nil:
		s.problem("no server is in reach, so there is no store, bus or history",
			"start one with 'djinn serve'; if one is running, 'djinn doctor' says why it is not reached")
		s.countServices(ctx)
	default:
		s.askServers(ctx, registrars)
		s.countServices(ctx)
		s.askStores(ctx, s.readHistory(ctx))
	}
	s.OK = len(s.Problems) == 0
	return s.Report, ctx.Err()
}
