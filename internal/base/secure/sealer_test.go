package secure

import (
	"bytes"
	"errors"
	"testing"

	"pgregory.net/rapid"

	"github.com/djinn/djinn/internal/testkit/property"
)

var payload = []byte("sensor.a.temp 21.5")

func sealerOf(t testing.TB, c *Credentials) *Sealer { return NewSealer(With(t.Context(), c), "test") }

func opens(t *testing.T, s *Sealer, datagram []byte, want error) {
	t.Helper()
	if got, err := s.Open(nil, datagram); !errors.Is(err, want) || err == nil && !bytes.Equal(got, payload) {
		t.Fatalf("got %q, %v; want error %v", got, err, want)
	}
}

func TestSealerPassesThroughWhenOpenAndIsOffWithASiteCA(t *testing.T) {
	open := sealerOf(t, nil)
	if !open.Allowed() || open.Overhead() != 0 || !bytes.Equal(open.Seal(nil, payload), payload) {
		t.Error("an open sealer changed something")
	}
	opens(t, open, payload, nil)
	site := sealerOf(t, load(t, issue(newSite(), Identity{Name: "hub"})))
	if site.Allowed() {
		t.Error("datagrams are allowed with a site CA")
	}
	opens(t, site, make([]byte, 100), ErrForged)
}

func TestSealedDatagramOpensOnceAndOnlyUntouched(t *testing.T) {
	c := FromKey(NewKey())
	sender, receiver := sealerOf(t, c), sealerOf(t, c)
	datagram := sender.Seal(nil, payload)
	if len(datagram) != len(payload)+sender.Overhead() || bytes.Contains(datagram, payload[:6]) {
		t.Fatalf("sealed as %q", datagram)
	}
	for _, want := range []error{nil, ErrReplayed} { // with the sender unknown, then known
		for i := range datagram {
			changed := bytes.Clone(datagram)
			changed[i] ^= 1
			opens(t, receiver, changed, ErrForged)
			opens(t, receiver, datagram[:i], ErrForged)
		}
		opens(t, receiver, datagram, want)
	}
	opens(t, receiver, sender.Seal(nil, payload), nil)
	opens(t, sealerOf(t, FromKey(NewKey())), datagram, ErrForged)
	opens(t, NewSealer(With(t.Context(), c), "other"), datagram, ErrForged)
}

func TestRestartsAndLongRunsNeverRepeatAKeystream(t *testing.T) {
	c := FromKey(NewKey())
	receiver, seen := sealerOf(t, c), map[string]bool{}
	for range maxRuns/2 + 10 {
		sender := sealerOf(t, c)
		for range 2 {
			datagram := sender.Seal(nil, payload)
			opens(t, receiver, datagram, nil)
			if seen[string(datagram[headerSize:])] {
				t.Fatal("a ciphertext came twice")
			}
			seen[string(datagram[headerSize:])] = true
			sender.counter = runLength
		}
	}
	if len(receiver.runs) != maxRuns {
		t.Errorf("%d runs are remembered", len(receiver.runs))
	}
}

func TestSealerFollowsRotation(t *testing.T) {
	old, fresh := NewKey(), NewKey()
	a, b := load(t, listing(old)), load(t, listing(old))
	sender, receiver, thief := sealerOf(t, a), sealerOf(t, b), sealerOf(t, FromKey(old))
	opens(t, receiver, thief.Seal(nil, payload), nil)
	for _, step := range []string{listing(old, fresh), listing(fresh, old), listing(fresh)} {
		for _, c := range []*Credentials{a, b} {
			reload(t, c, step)
			opens(t, receiver, sender.Seal(nil, payload), nil)
		}
	}
	opens(t, receiver, thief.Seal(nil, payload), ErrForged)
}

func TestWindowAgreesWithASet(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var w window
		var highest uint64
		seen := map[uint64]bool{}
		steps := rapid.SampledFrom([]int{0, 1, -1, 64, -64, windowSize - 1, windowSize, 1 - windowSize, -windowSize, 3 * windowSize})
		for _, step := range rapid.SliceOfN(steps, 50, 50).Draw(t, "steps") {
			counter := uint64(max(int(highest)+step, 1))
			highest = max(highest, counter)
			if want := !seen[counter] && highest-counter < windowSize; w.admit(counter) != want {
				t.Fatalf("counter %d at %d: want admitted %v", counter, highest, want)
			}
			seen[counter] = true
		}
	})
}

func BenchmarkSealAndOpen(b *testing.B) {
	s, plain := sealerOf(b, FromKey(NewKey())), make([]byte, 1200)
	var sealed []byte
	for b.Loop() {
		sealed = s.Seal(sealed[:0], plain)
		plain = must(s.Open(plain[:0], sealed))
	}
}
