package client

import (
	"strings"
	"testing"

	"github.com/djinn/djinn/tuple"
)

func TestAFullHistoryCostsOnlyThoseFurthestBehind(t *testing.T) {
	h := newHistory(WithHistory(t.Context(), 1<<20))
	live, rare := h.newBacklog(), h.newBacklog()
	all := []*backlog{live}
	for range 50 {
		all = append(all, h.newBacklog())
	}
	h.add(tuple.Must("Rare", nil), rare)
	const burst = 50 // half of the limit
	var after uint64
	for range 20 {
		for range burst {
			h.add(tuple.Must("Job", tuple.Fields{"pad": strings.Repeat("x", 10_000)}), all...)
		}
		if h.bytes > h.limit {
			t.Fatalf("the history holds %d bytes", h.bytes)
		}
		for range burst {
			got, number, _ := live.next(after)
			if after++; got.IsZero() || number != after {
				t.Fatalf("the live reader has a gap at event %d", after)
			}
		}
	}
	if got, _, _ := rare.next(0); got.Type() != "Rare" {
		t.Error("a reader with one event waiting lost it")
	}
	got, number, _ := all[1].next(0)
	if !got.IsZero() || number < 800 || number >= 1000 {
		t.Errorf("a reader that never read got %.20s, numbered %d, for a gap", got.String(), number)
	}
	for _, b := range append(all, rare) {
		b.close()
	}
	if h.bytes != 0 {
		t.Errorf("with no readers the history holds %d bytes", h.bytes)
	}
}
