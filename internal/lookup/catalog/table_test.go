package catalog

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/testkit/property"
	"github.com/djinn/djinn/tuple"
)

var (
	someID          = rapid.Map(rapid.ByteRange(1, 12), func(b byte) uuid.UUID { return uuid.UUID{b} })
	someServiceType = rapid.SampledFrom([]string{"a", "a/b", "ab", "T", "_ipp._tcp"})
	someTupleType   = rapid.SampledFrom([]string{"T", "T/U", "a"})
	someField       = rapid.SampledFrom([]string{"x", NameField})
)

func drawItem(t *rapid.T) *Item {
	it := &Item{
		ID: someID.Draw(t, "id"), Types: rapid.SliceOfN(someServiceType, 1, 2).Draw(t, "types"),
		Name: rapid.SampledFrom([]string{"", "3", "3.0", "true", "hp"}).Draw(t, "name"),
	}
	for range rapid.IntRange(0, 3).Draw(t, "attributes") {
		fields := rapid.MapOf(someField, property.Confusable()).Draw(t, "fields")
		it.Attributes = append(it.Attributes, tuple.Must(someTupleType.Draw(t, "tuple type"), fields))
	}
	return it
}

func drawQuery(t *rapid.T) *Query {
	q := &Query{Types: rapid.SliceOfN(someServiceType, 0, 1).Draw(t, "types")}
	if rapid.IntRange(0, 9).Draw(t, "by ID") == 9 {
		q.ID = someID.Draw(t, "id")
	}
	for range rapid.IntRange(0, 2).Draw(t, "conditions") {
		op := rapid.SampledFrom([]tuple.Op{tuple.Equal, tuple.Equal, tuple.NotEqual}).Draw(t, "op")
		c := tuple.Compare(someField.Draw(t, "field"), op, property.Confusable().Draw(t, "operand"))
		switch tupleType := someTupleType.Draw(t, "tuple type"); rapid.IntRange(0, 2).Draw(t, "form") {
		case 0:
			q.Conditions = append(q.Conditions, c)
		case 1:
			q.Conditions = append(q.Conditions, c.In(tupleType))
		default:
			q.Having = append(q.Having, tuple.Type(tupleType).And(c))
		}
	}
	return q
}

func TestTableAnswersAsAScanDoes(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var table Table[*Item]
		var plain []*Item
		drop := func(id uuid.UUID) { plain = slices.DeleteFunc(plain, func(it *Item) bool { return it.ID == id }) }
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				it := drawItem(t)
				table.Put(it)
				drop(it.ID)
				plain = append(plain, it)
			},
			"remove": func(t *rapid.T) {
				id := someID.Draw(t, "id")
				table.Remove(id)
				drop(id)
			},
			"": func(t *rapid.T) {
				q := drawQuery(t)
				want := slices.DeleteFunc(slices.Clone(plain), func(it *Item) bool { return !q.Matches(it) })
				if got := slices.Collect(table.Select(q)); !slices.Equal(got, want) || table.Len() != len(plain) {
					t.Fatalf("%+v selects %v, but a scan gives %v", q, got, want)
				}
			},
		})
	})
}

func TestRangesSelectAmongManyItems(t *testing.T) {
	var table Table[*Item]
	var plain []*Item
	for i := range 1000 {
		it := &Item{ID: uuid.UUID{1, byte(i), byte(i >> 8)}, Name: fmt.Sprintf("p%03d", i), Attributes: []tuple.Tuple{
			tuple.Must("A", tuple.Fields{"x": i}), tuple.Must("B", tuple.Fields{"x": 2000 - i}),
		}}
		table.Put(it)
		plain = append(plain, it)
	}
	// Two bounds on a bare field may each hold in another tuple.
	for text, count := range map[string]int{"name>=p990": 10, "x>1500 x<700": 500, "A.x>1500": 0, "A.x>=900 A.x<905": 5} {
		q := &Query{Conditions: tuple.Where(strings.Fields(text)...).Conditions()}
		want := slices.DeleteFunc(slices.Clone(plain), func(it *Item) bool { return !q.Matches(it) })
		if got := slices.Collect(table.Select(q)); !slices.Equal(got, want) || len(got) != count {
			t.Errorf("%s selects %d items, a scan %d, and there are %d", text, len(got), len(want), count)
		}
	}
}

func TestRecordsComeBackAsTheyWentIn(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		record := Record{Item: *drawItem(t), Stamp: Stamp{1, rapid.Uint64().Draw(t, "nonce"), 2}, Home: someID.Draw(t, "home")}
		record.Endpoints = []Endpoint{{"tcp", "[fe80::1%eth0]:631"}}
		encoded, err := record.Encode()
		if err != nil {
			t.Fatal(err)
		}
		got, err := Decode(encoded)
		if err != nil || !got.Equal(&record.Item) || got.Stamp != record.Stamp || got.Home != record.Home {
			t.Fatalf("%+v came back as %+v (%v)", record, got, err)
		}
	})
}

func FuzzDecode(f *testing.F) {
	record := Record{Item: Item{Types: []string{"a"}, Endpoints: []Endpoint{{"tcp", "h:1"}}, Attributes: []tuple.Tuple{tuple.Must("T", tuple.Fields{"x": 1})}}}
	seed, _ := record.Encode()
	f.Add(string(seed))
	f.Fuzz(func(t *testing.T, data string) {
		record, err := Decode(codec.Raw(data))
		if err != nil {
			return
		}
		if encoded, err := record.Encode(); err == nil {
			if again, err := Decode(encoded); err != nil || !again.Equal(&record.Item) {
				t.Fatalf("%+v came back as %+v (%v)", record, again, err)
			}
		}
	})
}
