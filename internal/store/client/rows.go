package client

import "slices"

// Rows is one store or more. Public types are defined as Rows, so that this
// module can make them by conversion and they export no constructor.
type Rows struct{ clients []*Client }

// NewRows drops repeats from clients, of which there must be one at least.
func NewRows(clients ...*Client) *Rows {
	r := new(Rows)
	for _, c := range clients {
		if !slices.Contains(r.clients, c) {
			r.clients = append(r.clients, c)
		}
	}
	return r
}

// All returns the rows in order. Callers must not change the slice.
func (r *Rows) All() []*Client { return r.clients }

// First returns the row that takes writes, locks and transactions.
func (r *Rows) First() *Client { return r.clients[0] }
