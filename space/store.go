package space

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/txn"
)

// A Store is the way to one store's spaces, locks and transactions. It may name
// several stores, called rows: then its spaces are spread over them all, and writes,
// registers, locks and transactions go to the first. Get one from Node.Store.
type Store client.Rows

func (s *Store) rows() *client.Rows { return (*client.Rows)(s) }

// Space returns the space of that name: 1 to 255 bytes of text, with no ":" and no
// control characters. It contacts nobody.
func (s *Store) Space(name string) *Space { return &Space{place{name: name, rows: s.rows().All()}} }

// Transactions returns the store's transaction manager.
func (s *Store) Transactions() *txn.Manager { return (*txn.Manager)(s) }

// Leases renews and cancels the store's leases by ID: those of tuples, claims and locks.
func (s *Store) Leases() leasing.Client { return s.rows().First().Leases() }

// Info describes a space.
type Info struct {
	Name string `json:"name"`
	// Tuples counts those that are neither claimed, delayed, nor taken outside a transaction.
	Tuples  int `json:"tuples"`
	Claimed int `json:"claimed"`
	// Waiters counts blocked reads, takes and claims.
	Waiters int `json:"waiters"`
	// Bytes is what the space counts for against the store's limit.
	Bytes int `json:"bytes"`
	// Delayed counts the tuples that were written with a delay, or wait to be tried again.
	Delayed int `json:"delayed"`
	// Values counts the registers that are set.
	Values int `json:"values"`
}

// Spaces lists the spaces that hold anything or are waited on, by name.
func (s *Store) Spaces(ctx context.Context) ([]Info, error) {
	totals := map[string]Info{}
	for _, row := range s.rows().All() {
		reply, err := row.Query(ctx, wire.Op{Kind: wire.Spaces})
		if err != nil {
			return nil, err
		}
		for _, sp := range reply.More().Spaces {
			sum := totals[sp.Name]
			totals[sp.Name] = Info{
				sp.Name, sum.Tuples + sp.Tuples, sum.Claimed + sp.Claimed, sum.Waiters + sp.Waiters, sum.Bytes + sp.Bytes,
				sum.Delayed + sp.Delayed, sum.Values + sp.Registers,
			}
		}
	}
	return slices.SortedFunc(maps.Values(totals), func(a, b Info) int { return strings.Compare(a.Name, b.Name) }), nil
}
