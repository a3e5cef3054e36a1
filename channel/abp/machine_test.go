package abp

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/djinn/djinn/channel/internal/explore"
)

// A model says what the links and ends may do. Links always may lose.
type model struct {
	variant            Variant
	input              string // One message for each letter.
	capacity           int
	duplicate, reorder bool
	// patient makes the sender repeat only when nothing is in flight, as a
	// timer longer than any round trip does.
	patient bool
	// restart lets one end restart once. A new sender sends the input in capitals.
	restart bool
}

// A world is both machines and what lies between them.
type world struct {
	sender    sending
	receiver  receiving
	links     [2][]frame
	output    string
	restarted bool
	reported  bool
}

const toReceiver, toSender = 0, 1

func (m model) newSender(self uint64, input string) sending {
	s := newSending(m.variant, self)
	for _, letter := range []byte(input) {
		s.queue = append(s.queue, message{data: []byte{letter}})
	}
	return s
}

func (m model) start() world {
	return world{sender: m.newSender(1, m.input), receiver: receiving{self: 2}}
}

// put loses the frame if the link is full.
func (m model) put(w world, link int, f frame) world {
	if len(w.links[link]) < m.capacity {
		w.links[link] = append(slices.Clip(w.links[link]), f)
	}
	return w
}

// arrive does what the drivers do with a frame.
func (m model) arrive(w world, link int, f frame) world {
	if link == toSender {
		advanced, err := w.sender.receive(f)
		w.reported = err != nil
		if next, ok := w.sender.repeat(); ok && advanced {
			w = m.put(w, toReceiver, next)
		}
		return w
	}
	delivered, answer, err := w.receiver.receive(f)
	w.reported = err != nil
	if delivered != nil {
		w.output += string(delivered.data)
	}
	if answer != nil {
		w = m.put(w, toSender, *answer)
	}
	return w
}

func (m model) moves(w world) (moves []explore.Move[world]) {
	if w.reported || m.wrong(w) {
		return nil
	}
	add := func(name string, to world) { moves = append(moves, explore.Move[world]{Name: name, To: to}) }
	idle := len(w.links[toReceiver])+len(w.links[toSender]) == 0
	if f, ok := w.sender.repeat(); ok && (idle || !m.patient) {
		add("sender repeats", m.put(w, toReceiver, f))
	}
	if f, ok := w.receiver.repeat(); ok {
		add("receiver repeats", m.put(w, toSender, f))
	}
	for link, frames := range w.links {
		for i, f := range frames {
			if i > 0 && !m.reorder {
				break
			}
			name := [...]string{"", "hello", "welcome", "data ", "end", "ack"}[f.Kind] + string(f.data)
			without := w
			without.links[link] = slices.Delete(slices.Clone(frames), i, i+1)
			add(name+" is lost", without)
			add(name+" arrives", m.arrive(without, link, f))
			if m.duplicate {
				add("a copy of "+name+" arrives", m.arrive(w, link, f))
			}
		}
	}
	if m.restart && !w.restarted {
		w.restarted = true
		newSender, newReceiver := w, w
		newSender.sender = m.newSender(3, strings.ToUpper(m.input))
		newReceiver.receiver, newReceiver.output = receiving{self: 4}, ""
		add("sender restarts", newSender)
		add("receiver restarts", newReceiver)
	}
	return moves
}

// wrong reports output that is not the start of one sender's input, or a
// sender that has forgotten a message which its receiver never delivered.
func (m model) wrong(w world) bool {
	acknowledged := len(m.input) - len(w.sender.queue)
	return !strings.HasPrefix(m.input, w.output) && !strings.HasPrefix(strings.ToUpper(m.input), w.output) ||
		w.sender.peer == w.receiver.self && acknowledged > len(w.output)
}

func (m model) finished(w world) bool {
	return len(w.sender.queue) == 0 && strings.EqualFold(w.output, m.input)
}

func (w world) key() string {
	s, r := w.sender, w.receiver
	key := fmt.Append(nil, w.output, w.restarted, w.reported)
	for _, n := range []uint64{s.self, s.peer, s.tag, uint64(len(s.queue)), r.self, r.peer, r.tag} {
		key = binary.AppendUvarint(key, n)
	}
	for _, frames := range w.links {
		key = append(key, byte(len(frames)))
		for _, f := range frames {
			key = append(append(key, byte(f.Kind), byte(f.From), byte(f.To), byte(f.Tag)), f.data...)
		}
	}
	return string(key)
}

func (m model) explore() *explore.Graph[world] { return explore.All(m.start(), world.key, m.moves) }

func TestEverySchedule(t *testing.T) {
	for name, m := range map[string]model{
		"one bit with loss and duplication": {variant: OneBit, duplicate: true},
		"sequenced with reordering too":     {variant: Sequenced, duplicate: true, reorder: true},
		"bare acks with loss alone":         {variant: BareAck, patient: true},
	} {
		t.Run(name, func(t *testing.T) {
			m.input, m.capacity = "abc", 3
			g := m.explore()
			if schedule, found := g.Find(func(w world) bool { return m.wrong(w) || w.reported }); found {
				t.Errorf("goes wrong after %q", schedule)
			}
			if schedule, found := g.Stuck(m.finished); found {
				t.Errorf("cannot finish after %q", schedule)
			}
			t.Logf("%d states", len(g.States))
		})
	}
}

func TestEachVariantNeedsItsAssumptions(t *testing.T) {
	for name, m := range map[string]model{
		"one bit with reordering":      {variant: OneBit, reorder: true},
		"bare acks with duplication":   {variant: BareAck, patient: true, duplicate: true},
		"bare acks with a short timer": {variant: BareAck},
	} {
		t.Run(name, func(t *testing.T) {
			m.input, m.capacity = "abc", 2
			schedule, found := m.explore().Find(m.wrong)
			if !found {
				t.Error("no schedule goes wrong")
			}
			t.Log(strings.Join(schedule, ", "))
		})
	}
}

func TestRestartAtAnyMomentIsReportedOrHarmless(t *testing.T) {
	for _, m := range []model{{variant: OneBit}, {variant: Sequenced, reorder: true}} {
		m.input, m.capacity, m.duplicate, m.restart = "ab", 2, true, true
		g := m.explore()
		if schedule, found := g.Find(func(w world) bool { return m.wrong(w) || w.reported && !w.restarted }); found {
			t.Errorf("%v goes wrong after %q", m.variant, schedule)
		}
		// A sender whose every message was acknowledged has nothing left to learn.
		if schedule, found := g.Stuck(func(w world) bool { return w.reported || len(w.sender.queue) == 0 }); found {
			t.Errorf("%v hangs after %q", m.variant, schedule)
		}
		if _, found := g.Find(func(w world) bool { return w.reported }); !found {
			t.Errorf("%v never reports a restart", m.variant)
		}
	}
}

func TestRandomSchedulesOfLongTransfers(t *testing.T) {
	for _, m := range []model{
		{variant: OneBit, duplicate: true},
		{variant: Sequenced, duplicate: true, reorder: true},
		{variant: BareAck, patient: true},
	} {
		m.input, m.capacity = strings.Repeat("abcdefg", 30), 8
		for seed := range uint64(5) {
			random := rand.New(rand.NewPCG(seed, 0))
			for w := m.start(); !m.finished(w); {
				moves := m.moves(w)
				if len(moves) == 0 {
					t.Fatalf("%v, seed %d: stopped with output %q", m.variant, seed, w.output)
				}
				w = moves[random.IntN(len(moves))].To
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(frame{header{kindData, OneBit, 1, 2, 1}, []byte("text")}.encode())
	f.Add([]byte{3})
	f.Fuzz(func(t *testing.T, packet []byte) {
		if decoded, ok := decode(packet); ok && !slices.Equal(decoded.encode(), packet) {
			t.Errorf("%x came back as %x", packet, decoded.encode())
		}
	})
}
