package index

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/djinn/djinn/internal/testkit/property"
	"github.com/djinn/djinn/tuple"
)

func TestIndexAnswersAsAScanDoes(t *testing.T) {
	typ := rapid.SampledFrom([]string{"A", "A/B", "A/B/C", "AB"})
	field := rapid.SampledFrom([]string{"x", "y"})
	matches := 0
	property.Check(t, func(t *rapid.T) {
		var x Index[tuple.Tuple]
		var all []tuple.Tuple
		for range 60 {
			made := tuple.Must(typ.Draw(t, "type"), rapid.MapOfN(field, property.Confusable(), 1, 2).Draw(t, "fields"))
			if ref := x.Add(made, AppendTerms(nil, made)); rapid.IntRange(0, 4).Draw(t, "fate") == 4 {
				x.Remove(ref, AppendTerms(nil, made))
			} else {
				all = append(all, made)
			}
		}
		for range 30 {
			op := rapid.SampledFrom([]tuple.Op{tuple.Equal, tuple.Equal, tuple.NotEqual}).Draw(t, "op")
			c := tuple.Compare(field.Draw(t, "field"), op, property.Confusable().Draw(t, "operand"))
			for _, template := range []tuple.Template{tuple.Where().And(c), tuple.Type(typ.Draw(t, "type")).And(c.In("A"))} {
				misses := func(v tuple.Tuple) bool { return !template.Matches(v) }
				got := slices.DeleteFunc(slices.Collect(x.Candidates(AppendTemplateClauses(nil, template))), misses)
				if want := slices.DeleteFunc(slices.Clone(all), misses); !slices.Equal(got, want) {
					t.Fatalf("%v: got %v, want %v", template, got, want)
				}
				matches += len(got)
			}
		}
	})
	if matches == 0 {
		t.Error("nothing ever matched")
	}
}

func TestTextTermIsTheTermOfAField(t *testing.T) {
	if AppendTemplateClauses(nil, tuple.Where("name=3.0"))[0].term != TextTerm("name", "3") ||
		TextTerm("name", "a") == TextTerm("name", "b") || TextTerm("name", "a") == TextTerm("room", "a") {
		t.Error("wrong terms")
	}
}

func having(terms ...Term) (clauses []Clause) {
	for _, term := range terms {
		clauses = append(clauses, Clause{kind: ofTerm, term: term})
	}
	return clauses
}

// termsOf gives n a unique term, a repeated one, and its divisors among 2 to 7.
func termsOf(n int) []Term {
	terms := []Term{Term(100 + n), 1, 1}
	for d := 2; d <= 7; d++ {
		if n%d == 0 {
			terms = append(terms, Term(d))
		}
	}
	return terms
}

func TestChurnAcrossBlocks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var x Index[int]
	var live []int // each value equals its ref
	for step := range 40_000 {
		if growing := step/5000%2 == 0; len(live) == 0 || (random.IntN(5) > 0) == growing {
			n := int(x.last) + 1
			x.Add(n, termsOf(n))
			live = append(live, n)
		} else {
			i := []int{0, len(live) - 1, random.IntN(len(live)), random.IntN(len(live))}[random.IntN(4)]
			x.Remove(Ref(live[i]), termsOf(live[i]))
			x.Remove(Ref(live[i]), termsOf(live[i]))
			live = slices.Delete(live, i, i+1)
		}
		if step%50 != 0 {
			continue
		}
		a, b, after := 1+random.IntN(7), 1+random.IntN(7), random.IntN(int(x.last))
		want := slices.DeleteFunc(slices.Clone(live), func(n int) bool { return n <= after || n%a != 0 || n%b != 0 })
		var got []int
		for ref, n := range x.Search(Search[int]{After: Ref(after), Clauses: having(Term(a), Term(b))}) {
			if v, ok := x.Get(ref); !ok || v != n {
				t.Fatalf("step %d: Get(%d) = %d, %v", step, ref, v, ok)
			}
			got = append(got, n)
		}
		if !slices.Equal(got, want) || x.Len() != len(live) || !slices.Equal(slices.Collect(x.Candidates(nil)), live) {
			t.Fatalf("step %d: got %v, want %v", step, got, want)
		}
	}
	for _, n := range live {
		x.Remove(Ref(n), termsOf(n))
	}
	if left := len(x.singles) + len(x.shared); left != 0 {
		t.Errorf("%d terms outlived their entries", left)
	}
}

func TestChangesDuringALoop(t *testing.T) {
	var x Index[int]
	for n := 1; n <= 1000; n++ {
		x.Add(n, termsOf(n))
	}
	want := 1
	for ref, n := range x.Search(Search[int]{Clauses: having(1)}) {
		if n != want {
			t.Fatalf("got %d, want %d", n, want)
		}
		x.Remove(ref, termsOf(n))
		x.Remove(ref+1, termsOf(n+1))
		x.Add(-1, []Term{1})
		want += 2
	}
	if want != 1001 {
		t.Errorf("stopped before %d", want)
	}
}

func TestOldEntriesOutliveThirtyTwoBits(t *testing.T) {
	var x Index[int]
	refs := []Ref{x.Add(0, []Term{1, 10})}
	for n := 1; n <= 5; n++ {
		x.last = Ref(n)*sweepEvery - 1
		refs = append(refs, x.Add(n, []Term{1, Term(10 + n)}))
	}
	for n, ref := range refs {
		own := []Term{1, Term(10 + n)}
		if got := slices.Collect(x.Candidates(having(own...))); !slices.Equal(got, []int{n}) {
			t.Errorf("entry %d: got %v", n, got)
		}
		if x.Remove(ref, own); len(slices.Collect(x.Candidates(having(own[:1]...)))) != 5-n {
			t.Errorf("entry %d was not removed", n)
		}
	}
}

func heapBytes() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// itemTerms gives n five terms of its own and ten that it shares with 100 to 50,000 others.
func itemTerms(dst []Term, n int) []Term {
	for i, kinds := range [...]int{2, 2, 3, 5, 10, 20, 50, 100, 500, 1000, 1 << 30, 1 << 30, 1 << 30, 1 << 30, 1 << 30} {
		dst = append(dst, Term(n%kinds*16+i))
	}
	return dst
}

func filled(size int) *Index[*int] {
	x, terms := new(Index[*int]), []Term(nil)
	for n := range size {
		terms = itemTerms(terms[:0], n)
		x.Add(nil, terms)
	}
	return x
}

func TestMemoryPerEntry(t *testing.T) {
	before := heapBytes()
	x := filled(100_000)
	each := (heapBytes() - before) / x.Len()
	if t.Logf("%d bytes an entry", each); each > 200 {
		t.Error("want at most 200")
	}
}

func TestQueueMemoryIsFlat(t *testing.T) {
	const backlog = 1000
	x, terms := filled(backlog), []Term(nil)
	before := heapBytes()
	for n := backlog; n < 100_000; n++ { // The first entry stays.
		terms = itemTerms(terms[:0], n)
		x.Add(nil, terms)
		x.Remove(Ref(n-backlog+2), itemTerms(terms[:0], n-backlog+1))
	}
	if grown := heapBytes() - before; grown > 300<<10 || x.Len() != backlog {
		t.Errorf("grew by %d bytes, with %d entries", grown, x.Len())
	}
}

func BenchmarkIndex(b *testing.B) {
	for _, size := range []int{10_000, 100_000, 1_000_000} {
		x, terms, oldest := filled(size), []Term(nil), 0
		b.Run(fmt.Sprint("Find/", size), func(b *testing.B) {
			b.ReportAllocs()
			for n := 0; b.Loop(); n++ {
				terms = itemTerms(terms[:0], n*7919%size)
				found := false
				for range x.Candidates(having(terms[9:11]...)) {
					found = true
				}
				if !found {
					b.Fatal("not found")
				}
			}
		})
		b.Run(fmt.Sprint("Queue/", size), func(b *testing.B) {
			b.ReportAllocs()
			for ; b.Loop(); oldest++ {
				x.Add(nil, itemTerms(terms[:0], oldest+size))
				x.Remove(Ref(oldest+1), itemTerms(terms[:0], oldest))
			}
		})
	}
}
