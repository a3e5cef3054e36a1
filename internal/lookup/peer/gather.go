package peer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/remote"
)

// Gather asks each peer once, and returns the last status. It stops when the search has settled
// and enough says so, when there are too many peers, when a registrar appears, or when ctx ends.
// Matched is as in [Search].
func (n *Network) Gather(ctx context.Context, q *catalog.Query, ask func(context.Context, Peer) error,
	matched func() bool, enough func(Status) bool,
) (last Status) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	Search{
		Network: n, Query: q, Matched: matched,
		Visit: func(ctx context.Context, p Peer, answered func()) error {
			err := ask(ctx, p)
			if err == nil {
				answered()
			}
			return err
		},
		Report: func(status Status) {
			if status == (Status{}) {
				return
			}
			if last = status; errors.Is(status.Failure, ErrCrowded) || status.Settled && enough(status) {
				stop()
			}
		},
	}.Run(ctx)
	return last
}

// A Summary describes a peer to people.
type Summary struct {
	Host   string   `json:"host"`
	Addr   string   `json:"addr"`
	Groups []string `json:"groups"`
	Items  int      `json:"items"`
}

// List returns the peers of the finder's groups, by host. It waits for the first until ctx ends
// or a registrar is in reach. It fails if there are too many. If some were heard and did not answer, it returns an error beside the rest.
func List(ctx context.Context, finder *discovery.Finder) (peers []Summary, err error) {
	pool := remote.NewPool(ctx)
	defer pool.Close()
	n := NewNetwork(ctx, finder, pool, nil)
	if n.Off != "" || !n.Needed(ctx) {
		return nil, nil
	}
	var mu sync.Mutex
	status := n.Gather(ctx, &catalog.Query{}, func(_ context.Context, p Peer) error {
		mu.Lock()
		defer mu.Unlock()
		peers = append(peers, Summary{Host: p.Host, Addr: p.Conn.RemoteAddr().String(), Groups: p.Groups, Items: p.Items})
		return nil
	}, nil, func(status Status) bool { return status.Answered })
	if errors.Is(status.Failure, ErrCrowded) || !status.Answered && status.Failure != nil {
		return nil, status.Failure
	}
	slices.SortFunc(peers, func(a, b Summary) int { return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Addr, b.Addr)) })
	if status.Missing > 0 {
		err = fault.Errorf(discovery.ErrNoRegistrar, "%s", status.Shortfall())
	}
	return peers, err
}
