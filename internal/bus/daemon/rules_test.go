package daemon

import (
	"math/bits"
	"testing"
	"time"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/internal/testkit/property"
)

func TestSeenAgreesWithASet(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var s seen
		set, highest := map[uint64]bool{}, uint64(0)
		for range 20 {
			first := rapid.Uint64Range(1, 300).Draw(t, "first")
			mask := rapid.OneOf(rapid.Uint64(), rapid.Just(^uint64(0))).Draw(t, "mask")
			var wantFresh, wantLate uint64
			for place := range uint64(64) {
				if n := first + place; mask>>place&1 != 0 && !set[n] {
					if wantFresh |= 1 << place; n < highest {
						wantLate |= 1 << place
					}
					set[n], highest = true, max(highest, n)
				}
			}
			if fresh, late := s.add(first, mask); fresh != wantFresh || late != wantLate {
				t.Fatalf("fresh %b and late %b, want %b and %b", fresh, late, wantFresh, wantLate)
			}
			if s.has(first) != set[first] {
				t.Fatalf("has(%d) is %v", first, s.has(first))
			}
		}
	})
}

func TestSeenStaysSmallForASparseSource(t *testing.T) {
	var s seen
	for first := uint64(1); first < 100_000; first += 64 {
		s.add(first, 0x5555555555555555)
	}
	if len(s.spans) > maxSpans {
		t.Errorf("it holds %d spans", len(s.spans))
	}
}

// Whatever the journal and the queue forget, and wherever the reader resumes, each
// message is delivered in its place or counted in a loss before the next.
func TestAQueueAccountsForEveryMessage(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		j, q := newJournal(rapid.IntRange(1, 100).Draw(t, "parcels kept")*parcelOverhead), newQueue()
		limit := rapid.IntRange(1, 100).Draw(t, "entries kept")
		delivery := wire.Delivery{Cursor: q.start()}
		var pushed, accounted uint64
		var broken, toldBroken bool
		read := func() bool {
			if q.read(j, &delivery) != nil {
				return false
			}
			accounted += delivery.Loss.Count
			toldBroken = toldBroken || delivery.Loss.Unknown
			for _, p := range delivery.Parcels {
				if p.First != accounted+1 {
					t.Fatalf("message %d came after %d", p.First, accounted)
				}
				accounted += uint64(p.Count())
			}
			return true
		}
		for _, step := range rapid.SliceOfN(rapid.IntRange(0, 40), 0, 300).Draw(t, "steps") {
			switch step {
			case 0:
				read()
			case 1:
				q.pushLoss(wire.Loss{Count: 3}, limit)
				pushed += 3
			case 2:
				q.pushLoss(wire.Loss{Unknown: true}, limit)
				broken = true
			default:
				mask := uint64(step)
				q.push(j.add(&keptParcel{Parcel: wire.Parcel{First: pushed + 1, Mask: mask}}), mask, limit)
				pushed += uint64(bits.OnesCount64(mask))
			}
		}
		for read() {
		}
		if accounted != pushed || broken != toldBroken {
			t.Fatalf("%d of %d are accounted for; a break: %v, told: %v", accounted, pushed, broken, toldBroken)
		}
	})
}

func TestPicksAreEvenAndSkipThoseAway(t *testing.T) {
	interests := []wire.Interest{{Pattern: "job"}}
	members := []*subscription{
		{member: 1, interests: interests, streams: 1}, {member: 3, interests: interests, streams: 1},
		{member: 5, interests: interests, streams: 1}, {member: 7, interests: interests},
	}
	counts := map[uint64]int{}
	for seq := range uint64(3000) {
		counts[pick(members, "job", uuid.UUID{9}, 3*seq).member]++
	}
	if min(counts[1], counts[3], counts[5]) < 900 || counts[7] > 0 {
		t.Errorf("the members got %v", counts)
	}
	if pick(members[3:], "job", uuid.UUID{9}, 1) != members[3] {
		t.Error("a lone member that is away should still be picked")
	}
}

func TestAFollowersQueueOfRepliesIsNoLongerThanTheJournal(t *testing.T) {
	const kept = minKeepBytes / parcelOverhead
	d := &Daemon{config: Config{KeepBytes: minKeepBytes}, journal: newJournal(minKeepBytes)}
	f := &follower{replies: newQueue(), subscriptions: map[uint64]*subscription{}}
	inbox := wire.InboxOf(uuid.New()) + "1"
	d.apply(f, change{Member: 1, Interests: []wire.Interest{{Pattern: inbox}}})
	var packer wire.Packer
	for range 2 * kept {
		packer.Add(wire.Record{Subject: inbox})
		if err := d.accept(checkParcels([]wire.Parcel{packer.Seal()})[0], time.Time{}, &publication{}); err != nil {
			t.Fatal(err)
		}
	}
	if batch := f.replies.log.Read(0, nil); batch.Missed != kept {
		t.Errorf("it forgot %d entries of %d, want %d", batch.Missed, 2*kept, kept)
	}
}
