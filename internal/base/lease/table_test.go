package lease

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/djinn/djinn/internal/testkit/property"
)

// The model is a plain list in the order granted. Half-way, the table is saved and restored.
func TestTableAgreesWithAList(t *testing.T) {
	type held struct {
		key int
		end time.Duration
	}
	property.Check(t, func(t *rapid.T) {
		var table Table[int, int]
		var model []held
		var now time.Duration
		keys, terms := rapid.IntRange(0, 7), rapid.SampledFrom([]time.Duration{1, 2, 3, 5})
		remove := func(key int) { model = slices.DeleteFunc(model, func(h held) bool { return h.key == key }) }
		t.Repeat(map[string]func(*rapid.T){
			"grant": func(t *rapid.T) {
				key, term := keys.Draw(t, "key"), terms.Draw(t, "term")
				table.Grant(key, key, term, now)
				remove(key)
				model = append(model, held{key, now + term})
			},
			"renew": func(t *rapid.T) {
				key, term := keys.Draw(t, "key"), terms.Draw(t, "term")
				i := slices.IndexFunc(model, func(h held) bool { return h.key == key && h.end > now })
				var renewed bool
				if rapid.Bool().Draw(t, "cheaply") {
					_, renewed = table.Extend(key, term, now)
				} else {
					renewed = table.Renew(key, term, now)
				}
				if renewed != (i >= 0) {
					t.Fatalf("renewed: %v", renewed)
				} else if renewed {
					model[i].end = now + term
				}
			},
			"remove": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				table.Remove(key)
				remove(key)
			},
			"wait": func(*rapid.T) { now++ },
			"save and restore": func(*rapid.T) {
				saved := table.All(now)
				table = Table[int, int]{}
				for _, s := range saved {
					table.Restore(s.Key, s.Value, s.State, now)
				}
			},
			"expire": func(t *rapid.T) {
				var got, want []int
				for key := range table.Expire(now) {
					got = append(got, key)
				}
				for _, h := range slices.SortedStableFunc(slices.Values(model), func(a, b held) int { return cmp.Compare(a.end, b.end) }) {
					if h.end <= now {
						want = append(want, h.key)
						remove(h.key)
					}
				}
				if !slices.Equal(got, want) || table.Len() != len(model) {
					t.Fatalf("expired %v, want %v; %d left, want %d", got, want, table.Len(), len(model))
				}
			},
		})
	})
}

func TestGraceIsGivenOncePerRenewal(t *testing.T) {
	const s = time.Second
	var table Table[string, int]
	table.Grant("short", 0, 10*s, 0)
	table.Grant("long", 0, 100*s, 0)
	table.Grant("forever", 0, Forever, 0)
	check := func(key string, now, want time.Duration) {
		t.Helper()
		if _, state, _ := table.Get(key, now); state.Remaining != want {
			t.Errorf("at %v, %s has %v left, want %v", now, key, state.Remaining, want)
		}
	}
	table.Grace(200 * s)
	check("short", 200*s, 10*s)
	check("long", 200*s, MaxGrace)
	check("forever", 200*s, Forever)

	table.Renew("long", 100*s, 205*s)
	table.Grace(400 * s)
	check("short", 400*s, 0)
	check("long", 400*s, MaxGrace)
}

func TestAfterDoesNotOverflow(t *testing.T) {
	if got := After(time.Hour, Forever-1); got != Forever {
		t.Errorf("got %v", got)
	}
}
