package httpapi

import (
	"cmp"
	"io"
	"sync/atomic"

	"github.com/djinn/djinn/internal/base/fault"
)

// Limits are a gateway's part of its server's memory budget.
type Limits struct {
	Connections, Streams int
	// ReplayBytes is divided among the streams, for the events that they can send a second time.
	ReplayBytes int
	// BodyBytes bounds the bodies and listings of the requests in progress.
	BodyBytes int
}

// ownBodyBytes is what each request may hold whatever the others do.
const ownBodyBytes = 16 << 10

// A bodyBudget counts what requests hold beyond ownBodyBytes each.
type bodyBudget struct {
	limit int
	held  atomic.Int64
}

// A bodyAccount is one request's part of a budget.
type bodyAccount struct {
	budget *bodyBudget
	held   int
}

// growTo notes that the request holds so many bytes. One that is alone may hold any amount.
func (a *bodyAccount) growTo(bytes int) error {
	more := bytes - ownBodyBytes - a.held
	if more <= 0 {
		return nil
	}
	all := int(a.budget.held.Add(int64(more)))
	if all > a.budget.limit && all > a.held+more {
		a.budget.held.Add(-int64(more))
		return fault.Limit("HTTP body memory", all, a.budget.limit)
	}
	a.held += more
	return nil
}

// count returns a reader that charges a body to the account as it arrives.
func (a *bodyAccount) count(body io.Reader) io.Reader { return &countedBody{body: body, account: a} }

type countedBody struct {
	body    io.Reader
	account *bodyAccount
	read    int
}

func (c *countedBody) Read(p []byte) (int, error) {
	n, err := c.body.Read(p)
	c.read += n
	return n, cmp.Or(c.account.growTo(c.read), err)
}

func (a *bodyAccount) release() {
	a.budget.held.Add(-int64(a.held))
	a.held = 0
}

// handOver moves what a holds to a new account, for work that outlasts the request.
func (a *bodyAccount) handOver() *bodyAccount {
	heir := *a
	a.held = 0
	return &heir
}
