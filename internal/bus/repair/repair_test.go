package repair

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/djinn/djinn/internal/testkit/property"
)

var epoch = time.Unix(1e9, 0)

// drawStream returns bundles and their packets. Bundle i holds i+1 messages.
func drawStream(t *rapid.T) (bundles [][]byte, packets []Packet, end Cutter) {
	for i, size := range rapid.SliceOfN(rapid.IntRange(1, 40), 1, 40).Draw(t, "sizes") {
		bundles = append(bundles, bytes.Repeat([]byte{byte(i)}, size))
		packets = append(packets, end.Cut(bundles[i], i+1, 8)...)
	}
	return bundles, packets, end
}

func TestRepairRestoresTheStreamThroughLossRepeatsAndReordering(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		want, packets, end := drawStream(t)
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		loss := rapid.Float64Range(0, 0.6).Draw(t, "loss")
		r, now := NewReceiver(Cutter{}), epoch
		var got []Bundle
		arrived := map[uint64]bool{}
		carry := func(sent []Packet) {
			sent = append(sent, sent[:len(sent)/3]...)
			random.Shuffle(len(sent), func(i, j int) { sent[i], sent[j] = sent[j], sent[i] })
			for _, p := range sent {
				if random.Float64() >= loss {
					arrived[p.Number] = true
					got = r.Accept(got, p, now)
				}
			}
		}
		carry(slices.Clone(packets))
		r.Heard(end.Packets, now)
		for round := 0; r.Behind(); round++ {
			if now = now.Add(5 * time.Millisecond); round > 10_000 {
				t.Fatal("the repair does not end")
			}
			var repairs []Packet
			for _, missing := range r.Missing(now) {
				repairs = append(repairs, packets[missing.First-1:][:missing.Count]...)
			}
			if slices.ContainsFunc(repairs, func(p Packet) bool { return arrived[p.Number] }) {
				t.Fatal("it asked for a packet that it has")
			}
			carry(repairs)
		}
		if !slices.EqualFunc(got, want, func(b Bundle, data []byte) bool { return b.Lost == 0 && bytes.Equal(b.Data, data) }) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestEveryMessageIsDeliveredOrCountedLost(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		want, packets, end := drawStream(t)
		gone := rapid.IntRange(0, len(packets)-1).Draw(t, "gone")
		r := NewReceiver(Cutter{})
		var got []Bundle
		for _, p := range packets[:gone] {
			if rapid.Bool().Draw(t, "arrives") {
				got = r.Accept(got, p, epoch)
			}
		}
		got = r.Skip(got, uint64(gone), epoch)
		for _, p := range packets[gone:] {
			got = r.Accept(got, p, epoch)
		}
		var counted uint64
		for _, b := range got {
			if counted += b.Lost; b.Data != nil {
				i := uint64(b.Data[0])
				if !bytes.Equal(b.Data, want[i]) || counted != i*(i+1)/2 {
					t.Fatalf("bundle %v came after %d messages", b.Data, counted)
				}
				counted += i + 1
			}
		}
		if counted != end.Messages || r.Behind() {
			t.Fatalf("%d of %d messages are accounted for", counted, end.Messages)
		}
	})
}

func TestAHeartbeatExposesALostTailWhichIsAskedForOncePerPause(t *testing.T) {
	r := NewReceiver(Cutter{Packets: 10})
	r.Heard(13, epoch)
	var asked []time.Duration
	for after := time.Duration(0); after < 250*time.Millisecond; after += time.Millisecond {
		if missing := r.Missing(epoch.Add(after)); len(missing) > 0 {
			if asked = append(asked, after/time.Millisecond); !slices.Equal(missing, []Range{{11, 3}}) {
				t.Errorf("asked for %v", missing)
			}
		}
	}
	if want := []time.Duration{2, 22, 62, 142, 222}; !slices.Equal(asked, want) {
		t.Errorf("asked at %d ms, want %d", asked, want)
	}
	if r.Stalled(epoch.Add(StallTimeout-1)) || !r.Stalled(epoch.Add(StallTimeout)) {
		t.Error("it should stall exactly when its patience ends")
	}
}

func TestRepairsAloneDoNotPassForWorkingMulticast(t *testing.T) {
	r := NewReceiver(Cutter{})
	r.Told(1, epoch)
	r.Accept(nil, Packet{Number: 1}, epoch)
	if !r.Stalled(epoch.Add(StallTimeout)) {
		t.Error("no multicast was heard, yet it has not stalled")
	}
	if r.Heard(1, epoch); r.Stalled(epoch.Add(StallTimeout)) {
		t.Error("it has stalled although multicast was heard")
	}
}

func TestAFarPacketCostsNoMoreThanTheWindow(t *testing.T) {
	r := NewReceiver(Cutter{})
	r.Accept(nil, Packet{Number: 1 << 60}, epoch)
	if missing := r.Missing(epoch.Add(time.Second)); len(r.slots) != Window || !slices.Equal(missing, []Range{{1, MaxAsk}}) {
		t.Errorf("it has %d slots and asks for %v", len(r.slots), missing)
	}
}

func TestThePacerKeepsItsRateThroughNoiseAndYieldsToCongestion(t *testing.T) {
	p, now := NewPacer(1_000_000), epoch
	// second returns the bytes that go out in a second while a receiver misses one packet in n.
	second := func(n int) (sent int) {
		for i, end := 0, now.Add(time.Second); now.Before(end); i++ {
			now = now.Add(p.Send(1000, now))
			if sent += 1000; i%n == 0 && p.Repair(7, 1000, now) {
				sent += 1000
			}
		}
		return sent
	}
	if sent := second(10); sent < 990_000 || sent > 1_010_000 {
		t.Errorf("%d bytes in a second at 10%% loss", sent)
	}
	if second(2); second(2) > 100_000 {
		t.Error("it did not slow down at 50% loss")
	}
	for range 4 {
		second(1000)
	}
	if sent := second(1000); sent < 990_000 {
		t.Errorf("only %d bytes in a second once the loss had ended", sent)
	}
}

func FuzzParse(f *testing.F) {
	for _, d := range []Datagram{
		{Kind: Data, Stream: 1, Packet: Packet{Number: 2, Before: 3, Through: 4, Opens: true, Payload: []byte("x")}},
		{Kind: Repair, Stream: 1, Packet: Packet{Number: 2, Closes: true, Payload: []byte("y")}},
		{Kind: Heartbeat, Stream: 1, Packet: Packet{Number: 2}, Link: 3},
		{Kind: Nack, Stream: 1, Token: 2, Missing: []Range{{3, 4}, {9, 1}}},
	} {
		if got, ok := Parse(d.Append(nil)); !ok || !reflect.DeepEqual(got, d) {
			f.Errorf("%+v came back as %+v", d, got)
		}
		f.Add(d.Append(nil))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if d, ok := Parse(data); ok {
			if again, ok := Parse(d.Append(nil)); !ok || !reflect.DeepEqual(again, d) {
				t.Errorf("%+v came back as %+v", d, again)
			}
			NewReceiver(Cutter{}).Accept(nil, d.Packet, epoch)
		}
	})
}
