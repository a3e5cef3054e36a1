package catalog

import (
	"slices"
	"testing"

	"github.com/google/uuid"

	"github.com/djinn/djinn/tuple"
)

// The index files all of these under one term, but "=" tells some of them apart.
var lookalikes = []any{7, "7", "007", 7.0, []any{7, 8}, append(slices.Repeat([]any{0}, 20), 7), slices.Repeat([]any{0}, 20)}

func TestRepeatedQueriesAnswerAsAScanDoes(t *testing.T) {
	for _, intruder := range lookalikes {
		var table Table[*Item]
		var plain []*Item
		put := func(n int, serviceType, tupleType string, x any) {
			for range n {
				it := &Item{ID: uuid.UUID{1, byte(len(plain))}, Types: []string{serviceType}, Attributes: []tuple.Tuple{tuple.Must(tupleType, tuple.Fields{"x": x})}}
				table.Put(it)
				plain = append(plain, it)
			}
		}
		ask := func() {
			t.Helper()
			queries := []*Query{{Types: []string{"a"}}}
			for _, operand := range lookalikes {
				c := tuple.Compare("x", tuple.Equal, operand)
				queries = append(queries, &Query{Conditions: []tuple.Condition{c}}, &Query{Types: []string{"a"}, Conditions: []tuple.Condition{c}},
					&Query{Conditions: []tuple.Condition{c.In("a")}}, &Query{Having: []tuple.Template{tuple.Type("a").And(c)}})
			}
			for _, q := range slices.Repeat(queries, 3) {
				want := slices.DeleteFunc(slices.Clone(plain), func(it *Item) bool { return !q.Matches(it) })
				if got := slices.Collect(table.Select(q)); !slices.Equal(got, want) {
					t.Fatalf("beside %v, %+v selects %d items, but a scan gives %d", intruder, q, len(got), len(want))
				}
			}
		}
		put(50, "a", "T", "7")
		ask()
		put(1, "a", "T", intruder)
		put(1, "b", "a", "7") // A tuple type has the same term as a service type.
		put(20, "a/b", "T", "7")
		ask()
		table.Remove(plain[50].ID)
		plain = slices.Delete(plain, 50, 51)
		ask()
	}
}

func TestRepeatedQueriesStopCheckingItems(t *testing.T) {
	var table Table[*Item]
	for i := range 200 {
		table.Put(&Item{ID: uuid.UUID{1, byte(i)}, Types: []string{"a"}, Attributes: []tuple.Tuple{tuple.Must("T", tuple.Fields{"x": 1})}})
	}
	q := &Query{Types: []string{"a"}, Conditions: tuple.Where("x=1").Conditions()}
	for range 10 {
		table.proven(q, q.appendClauses(nil), nil)
	}
	if through := table.proven(q, q.appendClauses(nil), nil); through != table.index.Last() {
		t.Errorf("the matches are proven up to %d of %d", through, table.index.Last())
	}
}
