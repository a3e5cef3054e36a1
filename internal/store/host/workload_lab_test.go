//go:build lab

package host_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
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
	// maxBacklog keeps the queue short: each pair of overlapping puts in it doubles the checker's search.
	maxBacklog = 3
)

// A workload uses a store from several nodes, and records what it saw.
type workload struct {
	start  time.Time
	serial atomic.Int64
	stop   func()
	nodes  []*djinn.Node

	// working is held by each operation, so that a round can end between them.
	working sync.RWMutex
	round   int
	// taking is held by each take: alone while oneTaker is set.
	taking   sync.RWMutex
	oneTaker atomic.Bool
	backlog  atomic.Int64 // about how long the queue is

	mu         sync.Mutex
	operations []porcupine.Operation
	holds      []hold
	// successes are the times at which the first node's operations succeeded.
	successes []time.Duration
	// vanished holds the leased tuples that went early, and losses what may explain that.
	vanished, losses                   []span
	checked, unknown, leased, lostPuts int
}

// A span is when something began and when it had ended.
type span struct{ from, to time.Duration }

func startWorkload(t *testing.T, seed uint64, nodes ...*djinn.Node) *workload {
	w := &workload{start: time.Now(), nodes: nodes}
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
	w.working.RLock()
	defer w.working.RUnlock()
	v := []verb{get, swap, put, take, take}[random.IntN(5)]
	switch {
	case v == put && w.backlog.Load() >= maxBacklog:
		v = swap
	case v != take:
	case !w.oneTaker.Load() && w.taking.TryRLock():
		defer w.taking.RUnlock()
	case w.taking.TryLock():
		defer w.taking.Unlock()
	default:
		v = get
	}
	if out := w.perform(ctx, node, v); timed && !out.unknown {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.successes = append(w.successes, w.now())
	}
}

func (w *workload) perform(ctx context.Context, node *djinn.Node, v verb) (out response) {
	place := node.Space(fmt.Sprint("round-", w.round))
	register, queue := space.NewRegister[int](place, "register"), space.Of[Job](place)
	in := request{v, int(w.serial.Add(1))}
	var err error
	called := w.now()
	switch v {
	case get:
		out.value, _, err = register.Get(ctx)
	case swap:
		out.value, err = register.Swap(ctx, in.value)
	case put:
		w.backlog.Add(1)
		err = queue.Write(ctx, Job{in.value})
	case take:
		var job Job
		if job, err = queue.TryTake(ctx, tuple.Template{}); errors.Is(err, space.ErrNoMatch) {
			err = nil
			w.backlog.Store(0)
		} else if err == nil {
			w.backlog.Add(-1)
			// A take is final once the store has its receipt, which the next write carries.
			_ = touch(ctx, node) // If the epoch has ended meanwhile, the take was before that.
		}
		out.value = job.N
	}
	returned := w.now()
	if err != nil {
		out.unknown, returned = true, math.MaxInt64
	}
	w.record(in, out, called, returned)
	return out
}

func touch(ctx context.Context, node *djinn.Node) error {
	return space.NewRegister[int](node.Space("scratch"), "touched").Set(ctx, 1)
}

func (w *workload) record(in request, out response, called, returned time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if out.unknown {
		w.unknown++
	}
	w.operations = append(w.operations, porcupine.Operation{Input: in, Output: out, Call: int64(called), Return: int64(returned)})
}

// withOneTaker has takes go one at a time during f. A new epoch puts back each
// tuple whose take was not yet final, and of overlapping takes that may be the earlier.
func (w *workload) withOneTaker(f func()) {
	w.oneTaker.Store(true)
	defer w.oneTaker.Store(false)
	w.taking.Lock()
	w.taking.Unlock() //nolint:staticcheck // It waits for the takes in progress.
	f()
}

// mark says that the next or last rollBack returns to some moment between from and to.
func (w *workload) mark(from, to time.Duration) { w.record(request{verb: mark}, response{}, from, to) }

// rollBack runs a restore or a recovery.
func (w *workload) rollBack(f func()) {
	began := w.now()
	f()
	w.record(request{verb: rollBack}, response{}, began, w.now())
}

// awaitEveryNode waits until each node has written to the store as it now is.
func (w *workload) awaitEveryNode(t *testing.T) {
	for _, node := range w.nodes {
		proc.Eventually(t, "a client to find the new epoch", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), proc.Patience)
			defer cancel()
			return touch(ctx, node) == nil
		})
	}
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
	written, early := w.now(), false
	for ; w.now() < due && !early; time.Sleep(2 * workPause) {
		_, err := jobs.TryRead(ctx, tuple.Like(job))
		early = errors.Is(err, space.ErrNoMatch) && w.now() < due
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.leased++; early {
		w.vanished = append(w.vanished, span{written, w.now()})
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

// checkRound empties the queue, so that any lost write shows, and checks the
// history so far. The next round has a new register and queue.
func (w *workload) checkRound(t *testing.T) {
	w.working.Lock()
	defer w.working.Unlock()
	for _, v := range []verb{get, take} {
		proc.Eventually(t, "the round's last answers", func() bool {
			out := w.perform(t.Context(), w.nodes[0], v)
			return !out.unknown && (v == get || out.value == 0)
		})
	}
	w.mu.Lock()
	history := w.operations
	w.operations, w.checked = nil, w.checked+len(history)
	w.round++
	w.noteLosses(history)
	w.mu.Unlock()
	if result := porcupine.CheckOperationsTimeout(storeModel, resolve(history), time.Minute); result != porcupine.Ok {
		t.Errorf("the linearizability of round %d is %s; its history is in %s", w.round, result, saveHistory(t, history))
	}
}

// noteLosses finds the spans whose writes a rollBack may have lost, and counts the puts that were.
func (w *workload) noteLosses(history []porcupine.Operation) {
	var marks, rollBacks []porcupine.Operation
	taken := map[int]bool{}
	for _, op := range history {
		switch op.Input.(request).verb {
		case mark:
			marks = append(marks, op)
		case rollBack:
			rollBacks = append(rollBacks, op)
		case take:
			taken[op.Output.(response).value] = true
		}
	}
	for i, op := range rollBacks {
		w.losses = append(w.losses, span{time.Duration(marks[i].Call), time.Duration(op.Return)})
	}
	for _, op := range history {
		if in := op.Input.(request); in.verb == put && !op.Output.(response).unknown && !taken[in.value] {
			w.lostPuts++
		}
	}
}

// saveHistory writes a file that outlasts the test.
func saveHistory(t *testing.T, history []porcupine.Operation) (path string) {
	file, err := os.CreateTemp("", "djinn-history-*.txt") //nolint:usetesting // t.TempDir would delete it.
	must(t, err)
	for _, op := range history {
		_, err := fmt.Fprintf(file, "%v %v %+v %+v\n", time.Duration(op.Call), time.Duration(op.Return), op.Input, op.Output)
		must(t, err)
	}
	must(t, file.Close())
	return file.Name()
}

func (w *workload) totals() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return fmt.Sprintf("%v, %d operations (%d with no answer), %d locks, %d leased tuples, %d new epochs (which dropped %d untaken tuples)",
		w.now().Round(time.Second), w.checked, w.unknown, len(w.holds), w.leased, len(w.losses), w.lostPuts)
}

// check is for a workload that has stopped.
func (w *workload) check(t *testing.T) {
	w.checkRound(t)
	if len(w.holds) < 2 || w.leased == 0 {
		t.Errorf("too little was done to check: %s", w.totals())
	}
	for _, gone := range w.vanished {
		// It must have been acknowledged after the mark, and written before the new epoch.
		if !slices.ContainsFunc(w.losses, func(loss span) bool { return gone.from > loss.from && gone.to-shortTerm < loss.to }) {
			t.Errorf("a tuple that was written at %v had vanished at %v, before its lease ended", gone.from, gone.to)
		}
	}
	must(t, checkHolds(w.holds))
}
