//go:build lab

package host_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

const (
	// workPause keeps the load, and so the history, small.
	workPause = 20 * time.Millisecond
	shortTerm = time.Second
)

// A workload uses a store from several nodes, and records what it saw.
type workload struct {
	start  time.Time
	serial atomic.Int64
	stop   func()

	mu         sync.Mutex
	operations []porcupine.Operation
	holds      []hold
	// successes are the times at which the first node's operations succeeded.
	successes               []time.Duration
	unknown, leased, missed int
}

func startWorkload(t *testing.T, seed uint64, nodes ...*djinn.Node) *workload {
	w := &workload{start: time.Now()}
	stopping := make(chan struct{})
	var workers sync.WaitGroup
	w.stop = sync.OnceFunc(func() {
		close(stopping)
		workers.Wait()
	})
	t.Cleanup(w.stop)
	for i, node := range nodes {
		operate := func(ctx context.Context, node *djinn.Node, random *rand.Rand) { w.operate(ctx, node, random, i == 0) }
		for j, step := range []func(context.Context, *djinn.Node, *rand.Rand){operate, operate, w.holdLock, w.watchLease} {
			random := rand.New(rand.NewPCG(seed, uint64(i*10+j+1)))
			workers.Go(func() {
				for {
					select {
					case <-stopping:
						return
					case <-time.After(workPause):
					}
					ctx, cancel := context.WithTimeout(t.Context(), proc.Patience)
					step(ctx, node, random)
					cancel()
				}
			})
		}
	}
	w.awaitProgress(t)
	return w
}

func (w *workload) now() time.Duration { return time.Since(w.start) }

func (w *workload) operate(ctx context.Context, node *djinn.Node, random *rand.Rand, timed bool) {
	register, queue := space.NewRegister[int](node.Space("faults"), "register"), space.Of[Job](node.Space("queue"))
	// Takes outnumber puts, since a long queue is costly to check.
	in := request{[]verb{get, swap, put, take, take}[random.IntN(5)], int(w.serial.Add(1))}
	var out response
	var err error
	called := w.now()
	switch in.verb {
	case get:
		out.value, _, err = register.Get(ctx)
	case swap:
		out.value, err = register.Swap(ctx, in.value)
	case put:
		err = queue.Write(ctx, Job{in.value})
	case take:
		var job Job
		if job, err = queue.TryTake(ctx, tuple.Template{}); errors.Is(err, space.ErrNoMatch) {
			err = nil
		}
		out.value = job.N
	}
	returned := w.now()

	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		out.unknown, returned = true, math.MaxInt64
		w.unknown++
	} else if timed {
		w.successes = append(w.successes, w.now())
	}
	w.operations = append(w.operations, porcupine.Operation{Input: in, Output: out, Call: int64(called), Return: int64(returned)})
}

// holdLock takes the lock, and either releases it or lets its lease run out.
func (w *workload) holdLock(ctx context.Context, node *djinn.Node, random *rand.Rand) {
	h := hold{asked: w.now()}
	lock, err := node.Lock(ctx, "door", space.Lease(shortTerm))
	if err != nil {
		return
	}
	h.token, h.granted = lock.Token(), w.now()
	if remaining := lock.Remaining(); remaining > 0 {
		h.until = h.granted + remaining
	}
	if random.IntN(8) == 0 {
		lock.Detach()
	} else {
		time.Sleep(workPause)
		h.until = min(h.until, w.now())
		_ = lock.Unlock(ctx) // It may have been lost meanwhile.
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.holds = append(w.holds, h)
}

// watchLease writes a leased tuple, and reads it until its term is up.
func (w *workload) watchLease(ctx context.Context, node *djinn.Node, _ *rand.Rand) {
	jobs, job, due := space.Of[Job](node.Space("leased")), Job{int(w.serial.Add(1))}, w.now()+shortTerm
	if _, err := jobs.WriteLeased(ctx, shortTerm, job); err != nil {
		return
	}
	early := false
	for ; w.now() < due && !early; time.Sleep(2 * workPause) {
		_, err := jobs.TryRead(ctx, tuple.Like(job))
		early = errors.Is(err, space.ErrNoMatch) && w.now() < due
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.leased++; early {
		w.missed++
	}
}

// awaitProgress waits for some more of the first node's operations to succeed.
func (w *workload) awaitProgress(t *testing.T) {
	count := func() int {
		w.mu.Lock()
		defer w.mu.Unlock()
		return len(w.successes)
	}
	enough := count() + 5
	proc.Eventually(t, "clients to be served", func() bool { return count() >= enough })
}

// longestPause is the longest that the first node has gone without a success since then.
func (w *workload) longestPause(since time.Duration) (longest time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, at := range w.successes {
		if at > since {
			longest, since = max(longest, at-since), at
		}
	}
	return longest
}

func (w *workload) check(t *testing.T) {
	t.Logf("%v: %d operations (%d with no answer), %d locks, %d leased tuples",
		w.now().Round(time.Second), len(w.operations), w.unknown, len(w.holds), w.leased)
	if len(w.holds) < 2 || w.leased == 0 {
		t.Error("too little was done to check")
	}
	if result := porcupine.CheckOperationsTimeout(storeModel, w.operations, time.Minute); result != porcupine.Ok {
		t.Errorf("the history's linearizability is %s", result)
	}
	if w.missed > 0 {
		t.Errorf("%d tuples vanished before their leases ended", w.missed)
	}
	must(t, checkHolds(w.holds))
}
