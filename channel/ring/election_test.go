package ring

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/djinn/djinn/channel/internal/explore"
	"github.com/djinn/djinn/internal/base/fault"
)

var algorithms = []Algorithm{Phased, Flooding}

// A world is a ring of machines. inboxes[i] is the link into device i.
type world struct {
	devices              []election
	inboxes              [][]vote
	votes, announcements int
}

func newWorld(a Algorithm, ids []int64) world {
	w := world{devices: make([]election, len(ids)), inboxes: make([][]vote, len(ids))}
	for i, id := range ids {
		var first vote
		w.devices[i], first = newElection(a, id)
		w.send(i, first)
	}
	return w
}

func (w *world) send(from int, v vote) {
	to := (from + 1) % len(w.devices)
	w.inboxes[to] = append(slices.Clip(w.inboxes[to]), v)
	if v.Elected {
		w.announcements++
	} else {
		w.votes++
	}
}

func (w *world) step(i int) {
	v := w.inboxes[i][0]
	w.inboxes[i] = w.inboxes[i][1:]
	if next, ok := w.devices[i].receive(v); ok {
		w.send(i, next)
	}
}

func (w world) ready() (devices []int) {
	for i, inbox := range w.inboxes {
		if len(inbox) > 0 {
			devices = append(devices, i)
		}
	}
	return devices
}

func (w world) moves() (moves []explore.Move[world]) {
	for _, i := range w.ready() {
		next := w
		next.devices, next.inboxes = slices.Clone(w.devices), slices.Clone(w.inboxes)
		next.step(i)
		moves = append(moves, explore.Move[world]{To: next})
	}
	return moves
}

func (w world) key() string {
	key := []byte{byte(w.votes), byte(w.announcements)}
	for i, d := range w.devices {
		key = append(key, d.role[0], byte(d.value), byte(d.phase), byte(d.id1), byte(d.leader), byte(len(w.inboxes[i])))
		for _, v := range w.inboxes[i] {
			if v.Elected {
				v.Value = -v.Value
			}
			key = append(key, byte(v.Value))
		}
	}
	return string(key)
}

func (w world) leaders() (ids []int64) {
	for _, d := range w.devices {
		if d.role == Leader {
			ids = append(ids, d.id)
		}
	}
	return ids
}

// checkEnd checks a world in which nothing is left to deliver.
func (w world) checkEnd(a Algorithm, ids []int64) error {
	n := len(ids)
	leader, messages, err := a.Simulate(ids)
	switch {
	case err != nil:
		return err
	case !slices.Equal(w.leaders(), []int64{leader}) || w.votes != messages:
		return fmt.Errorf("leaders %v in %d messages, but Simulate gives %d in %d", w.leaders(), w.votes, leader, messages)
	case w.votes > a.Bound(n) || w.announcements != n:
		return fmt.Errorf("%d messages and %d announcements, with a bound of %d", w.votes, w.announcements, a.Bound(n))
	case a == Flooding && leader != slices.Max(ids):
		return fmt.Errorf("%d leads, which is not the highest ID", leader)
	}
	active := map[int]int{}
	for _, d := range w.devices {
		if d.role == Candidate || d.leader != leader {
			return fmt.Errorf("device %d ends as %s of %d", d.id, d.role, d.leader)
		}
		for phase := 1; phase <= d.phase; phase++ {
			active[phase]++
		}
	}
	for phase := 2; phase <= len(active); phase++ {
		if active[phase] > active[phase-1]/2 {
			return fmt.Errorf("more than half stay active: %v", active)
		}
	}
	if a == Phased && w.votes != 2*n*(len(active)-1)+n {
		return fmt.Errorf("%d messages in %d phases are not two for each device and phase, and a lap", w.votes, len(active))
	}
	return nil
}

func permutations(ids []int64) (all [][]int64) {
	if len(ids) == 0 {
		return [][]int64{nil}
	}
	for _, rest := range permutations(ids[1:]) {
		for i := range len(rest) + 1 {
			all = append(all, slices.Insert(slices.Clone(rest), i, ids[0]))
		}
	}
	return all
}

func TestEveryScheduleOfEveryOrder(t *testing.T) {
	for _, a := range algorithms {
		states := 0
		for n := 1; n <= 5; n++ {
			for _, ids := range permutations(a.BestOrder(n)) {
				g := explore.All(newWorld(a, ids), world.key, world.moves)
				states += len(g.States)
				ends := 0
				for _, w := range g.States {
					if len(w.leaders()) > 1 {
						t.Fatalf("%v %v: leaders %v", a, ids, w.leaders())
					}
					if len(w.ready()) == 0 {
						ends++
						if err := w.checkEnd(a, ids); err != nil {
							t.Fatalf("%v %v: %v", a, ids, err)
						}
					}
				}
				if ends != 1 {
					t.Fatalf("%v %v: %d outcomes, want 1", a, ids, ends)
				}
			}
		}
		t.Logf("%v: %d states", a, states)
	}
}

func TestRandomSchedulesOfLargeRings(t *testing.T) {
	for _, a := range algorithms {
		for seed := range uint64(20) {
			random := rand.New(rand.NewPCG(seed, 0))
			ids := a.BestOrder(6 + random.IntN(250))
			random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
			w := newWorld(a, ids)
			for ready := w.ready(); len(ready) > 0; ready = w.ready() {
				w.step(ready[random.IntN(len(ready))])
			}
			if err := w.checkEnd(a, ids); err != nil {
				t.Errorf("%v, seed %d: %v", a, seed, err)
			}
		}
	}
}

func cost(t *testing.T, a Algorithm, ids []int64) int {
	t.Helper()
	_, messages, err := a.Simulate(ids)
	if err != nil {
		t.Fatalf("%v %v: %v", a, ids, err)
	}
	return messages
}

func TestNoOrderBeatsTheExtremes(t *testing.T) {
	for _, a := range algorithms {
		for n := 1; n <= 7; n++ {
			least, most := math.MaxInt, 0
			for _, ids := range permutations(a.BestOrder(n)) {
				messages := cost(t, a, ids)
				least, most = min(least, messages), max(most, messages)
			}
			if best, worst := cost(t, a, a.BestOrder(n)), cost(t, a, a.WorstOrder(n)); best != least || worst != most {
				t.Errorf("%v, %d devices: extremes %d and %d, but orders range from %d to %d", a, n, best, worst, least, most)
			}
		}
	}
}

func TestExtremesMeetTheirFormulas(t *testing.T) {
	for _, n := range []int{2, 3, 8, 15, 16, 17, 100, 1023, 1024} {
		for a, want := range map[Algorithm][2]int{
			Flooding: {2*n - 1, n * (n + 1) / 2},
			Phased:   {3 * n, 2*n*int(math.Log2(float64(n))) + n},
		} {
			got := [2]int{cost(t, a, a.BestOrder(n)), cost(t, a, a.WorstOrder(n))}
			if got != want || a.Bound(n) != want[1] {
				t.Errorf("%v, %d devices: best and worst %v, bound %d, want %v", a, n, got, a.Bound(n), want)
			}
		}
	}
}

func TestPhasedLeaderNeedNotHaveTheHighestID(t *testing.T) {
	if leader, _, _ := Phased.Simulate([]int64{1, 2, 3}); leader != 1 {
		t.Errorf("%d leads, want 1, which follows the highest ID", leader)
	}
}

func TestSimulateRefusesBadIDs(t *testing.T) {
	for _, ids := range [][]int64{nil, {1, 2, 1}, {0, 1}, {-4}} {
		if _, _, err := Phased.Simulate(ids); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("%v: %v", ids, err)
		}
	}
}
