package remote

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
)

const (
	poolDialTimeout = 5 * time.Second
	poolIdleTime    = time.Minute
)

// A Pool shares one connection per peer, and closes those that go unused for
// a minute or two. It is safe for concurrent use.
type Pool struct {
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	peers map[string]*pooled
}

type pooled struct {
	dialled chan struct{} // closed once conn or err is set
	conn    *Conn
	err     error
}

// NewPool returns an empty pool. Dialling sees ctx's values; its cancellation is ignored.
func NewPool(ctx context.Context) *Pool {
	p := &Pool{peers: map[string]*pooled{}}
	p.ctx, p.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return p
}

// Connect returns the connection to the peer that has these addresses, dialling
// as [Dial] does if there is none. The pool owns it: ask again for each call.
func (p *Pool) Connect(ctx context.Context, addrs ...string) (*Conn, error) {
	key := strings.Join(addrs, " ")
	p.mu.Lock()
	if p.ctx.Err() != nil {
		p.mu.Unlock()
		return nil, ErrClosed
	}
	peer := p.peers[key]
	if peer == nil || peer.ended() {
		peer = &pooled{dialled: make(chan struct{})}
		p.peers[key] = peer
		addrs := slices.Clone(addrs)
		p.running.Go(func() { p.keep(key, peer, addrs) })
	}
	p.mu.Unlock()

	if err := wake.On(ctx, peer.dialled); err != nil {
		return nil, fault.Errorf(ErrUnreachable, "connecting to %s: %w", key, err)
	}
	return peer.conn, peer.err
}

func (peer *pooled) ended() bool {
	return wake.IsClosed(peer.dialled) && (peer.err != nil || peer.conn.Err() != nil)
}

// keep owns one connection from its dialling to its end.
func (p *Pool) keep(key string, peer *pooled, addrs []string) {
	ctx, cancel := context.WithTimeout(p.ctx, poolDialTimeout)
	peer.conn, peer.err = Dial(ctx, addrs...)
	cancel()
	close(peer.dialled)

	if conn := peer.conn; conn != nil {
		for conn.Err() == nil {
			started := conn.callsStarted()
			select {
			case <-time.After(poolIdleTime):
				conn.endIfIdle(started)
			case <-conn.Done():
			case <-p.ctx.Done():
				conn.Close()
			}
		}
		conn.Close()
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.peers[key] == peer {
		delete(p.peers, key)
	}
}

// Close closes every connection.
func (p *Pool) Close() error {
	p.mu.Lock()
	p.cancel()
	p.mu.Unlock()
	p.running.Wait()
	return nil
}
