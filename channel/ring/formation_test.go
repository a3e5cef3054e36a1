package ring

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/uuid"
)

// A churn is a ring whose members come and go, and who each hear of that late.
type churn struct {
	random   *rand.Rand
	history  [][]peer // What lookup has held, oldest first.
	members  []*churned
	replaced []*churned // They run on, unlisted.
	runs     byte
	inFlight map[[2]uuid.UUID][]ballot
	leaders  map[string]int64 // By epoch and view.
}

type churned struct {
	participant
	seen int // How much of the history it has heard.
}

func (c *churn) record() {
	var peers []peer
	for _, m := range c.members {
		peers = append(peers, peer{m.item, m.listing("r")})
	}
	if len(c.history) == 0 || !slices.Equal(peers, c.history[len(c.history)-1]) {
		c.history = append(c.history, peers)
	}
}

// change starts, stops or replaces the member with that ID.
func (c *churn) change(a Algorithm, id int64) {
	defer c.record()
	if i := slices.IndexFunc(c.members, func(m *churned) bool { return m.self == id }); i >= 0 {
		old := c.members[i]
		if c.members = slices.Delete(c.members, i, i+1); len(c.members) > 0 && c.random.IntN(3) > 0 {
			return
		}
		c.replaced = append(c.replaced, old)
	}
	c.runs++
	c.members = append(c.members, &churned{participant{formation: formation{self: id, item: uuid.UUID{c.runs}}, algorithm: a}, len(c.history)})
}

// steps lists what can happen next.
func (c *churn) steps() (steps []func()) {
	for _, m := range slices.Concat(c.members, c.replaced) {
		if m.seen < len(c.history) {
			steps = append(steps, func() {
				m.seen += 1 + c.random.IntN(len(c.history)-m.seen) // A cache may skip states.
				m.see(c.history[m.seen-1])
			})
		}
		if link := [2]uuid.UUID{m.item, m.successor.item}; len(m.outbox) > 0 && m.open() {
			steps = append(steps, func() {
				c.inFlight[link], m.outbox = append(c.inFlight[link], m.outbox[0]), m.outbox[1:]
			})
		}
		for run := range c.runs {
			if link := [2]uuid.UUID{{run + 1}, m.item}; len(c.inFlight[link]) > 0 {
				steps = append(steps, func() {
					m.receive(c.inFlight[link][0])
					c.inFlight[link] = c.inFlight[link][1:]
				})
			}
		}
	}
	return steps
}

// run takes up to most random steps, and reports whether the ring came to rest.
func (c *churn) run(t *testing.T, most int) bool {
	for range most {
		steps := c.steps()
		if len(steps) == 0 {
			return true
		}
		steps[c.random.IntN(len(steps))]()
		c.record()
		for _, m := range c.members {
			if epoch, leader := fmt.Sprint(m.epoch, " ", m.view), m.election.leader; leader != 0 {
				if other := c.leaders[epoch]; other != 0 && other != leader {
					t.Fatalf("epoch %s has leaders %d and %d", epoch, other, leader)
				}
				c.leaders[epoch] = leader
			}
		}
	}
	return false
}

func TestRingSettlesAfterAnyChurn(t *testing.T) {
	for seed := range uint64(200) {
		a := algorithms[seed%2]
		c := churn{random: rand.New(rand.NewPCG(seed, 0)), inFlight: map[[2]uuid.UUID][]ballot{}, leaders: map[string]int64{}}
		for range 12 {
			c.change(a, 1+c.random.Int64N(6))
			c.run(t, c.random.IntN(1<<c.random.IntN(8)))
		}
		if !c.run(t, 10_000) {
			t.Fatalf("seed %d: the ring never rests", seed)
		}
		leaders, votes, first := 0, 0, c.members[0]
		for _, m := range c.members {
			if m.epoch != first.epoch || m.election.leader != first.election.leader || m.election.role == Candidate {
				t.Fatalf("seed %d: %+v and %+v disagree", seed, m.listing("r"), first.listing("r"))
			}
			if votes += m.votes; m.election.role == Leader {
				leaders++
			}
		}
		if leaders != 1 || votes > a.Bound(len(c.members)) {
			t.Fatalf("seed %d: %d leaders after %d messages among %d", seed, leaders, votes, len(c.members))
		}
	}
}
