package index

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/djinn/djinn/internal/testkit/property"
	"github.com/djinn/djinn/tuple"
)

// A shelf is an index of tuples that counts the work of searches.
type shelf struct {
	Index[tuple.Tuple]
	meter       atomic.Int64
	full        bool
	read, slice int // values read for ordered indexes: in all, and in the longest call of Outside
	between     func()
}

func (s *shelf) put(fields tuple.Fields) Ref {
	t := tuple.Must("T", fields)
	return s.Add(t, AppendTerms(nil, t))
}

func (s *shelf) drop(ref Ref) {
	if t, ok := s.Get(ref); ok {
		s.Remove(ref, AppendTerms(nil, t))
	}
}

func (s *shelf) find(template tuple.Template) (matches []Ref, candidates int) {
	for ref, t := range s.Search(Search[tuple.Tuple]{
		Clauses: AppendTemplateClauses(nil, template), Meter: &s.meter, Room: func() bool { return !s.full },
		Values: func(t tuple.Tuple, field string, visit func(tuple.Value)) {
			s.read++
			if v, ok := t.Get(field); ok {
				visit(v)
			}
		},
		Outside: func(work func()) bool {
			before := s.read
			work()
			if s.slice = max(s.slice, s.read-before); s.between != nil {
				s.between()
			}
			return true
		},
	}) {
		if candidates++; template.Matches(t) {
			matches = append(matches, ref)
		}
	}
	return matches, candidates
}

func (s *shelf) scan(template tuple.Template) (matches []Ref) {
	for ref, t := range s.Search(Search[tuple.Tuple]{}) {
		if template.Matches(t) {
			matches = append(matches, ref)
		}
	}
	return matches
}

// someValue is often confusable with another, and sometimes a long list or a long text.
func someValue() *rapid.Generator[any] {
	return rapid.OneOf(property.Confusable(), property.Confusable(), property.Confusable(), rapid.Custom(func(t *rapid.T) any {
		if rapid.Bool().Draw(t, "text") {
			return strings.Repeat("a", keyText-1) + rapid.StringMatching("[ab]{0,2}").Draw(t, "tail")
		}
		return append(slices.Repeat([]any{"pad"}, shortList), property.Confusable().Draw(t, "element"))
	}))
}

func someTemplate(t *rapid.T) tuple.Template {
	ops := rapid.SampledFrom([]tuple.Op{tuple.Equal, tuple.Less, tuple.LessOrEqual, tuple.Greater, tuple.GreaterOrEqual})
	template := tuple.Type(rapid.SampledFrom([]string{"", "T"}).Draw(t, "type"))
	for range rapid.IntRange(1, 2).Draw(t, "conditions") {
		if c := tuple.Compare("x", ops.Draw(t, "op"), someValue().Draw(t, "operand")); c.Err() == nil {
			template = template.And(c)
		}
	}
	return template
}

func TestOrdersAnswerAsAScanDoes(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var s shelf
		for range orderAfter + 1 {
			s.put(tuple.Fields{"x": make([]int, shortList+1)})
		}
		for range 3 {
			s.last += Ref(rapid.SampledFrom([]int{0, segmentSize - 100, 3 * segmentSize}).Draw(t, "gap"))
			for range 20 {
				s.put(tuple.Fields{"x": someValue().Draw(t, "x")})
				s.drop(s.last - Ref(rapid.IntRange(0, 50).Draw(t, "drop")))
			}
			s.full = rapid.IntRange(0, 4).Draw(t, "full") == 4
			for range 10 {
				template := someTemplate(t)
				if got, _ := s.find(template); !slices.Equal(got, s.scan(template)) {
					t.Fatalf("%v: got %v, want %v", template, got, s.scan(template))
				}
			}
		}
	})
}

func TestARangeCostsWhatItSelects(t *testing.T) {
	const size = 2*segmentSize + 100
	var s shelf
	for i := range size {
		s.put(tuple.Fields{"frame": 100 + i*7919%size, "same": 100, "name": fmt.Sprintf("render-job-%06d", i), "at": "2026-01-02"})
	}
	if s.meter.Load() != 0 {
		t.Error("an ordered index was built before anybody asked")
	}
	for text, want := range map[string]int{
		"frame<100": 0, "frame<=104": 5, "frame>20000 frame<20004": 3, "same<100": 0, "same>100": 0,
		"name>=render-job-030000 name<render-job-030002": 2, "at>2026-01-02": 0,
	} {
		template := tuple.Type("T").Where(strings.Fields(text)...)
		s.find(template)
		s.read = 0
		if got, candidates := s.find(template); len(got) != want || candidates > want+orderAfter || s.read > 0 {
			t.Errorf("%s: %d matches among %d candidates, with %d values read; want %d", text, len(got), candidates, s.read, want)
		}
	}
	if s.slice > sliceEntries {
		t.Errorf("%d entries were indexed in one go", s.slice)
	}
	for ref := range s.last {
		s.drop(ref + 1)
	}
	if left := s.meter.Load(); left != 0 {
		t.Errorf("%d bytes are counted for an empty index", left)
	}
}

func TestWritersRunWhileAnOrderIsBuilt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var s shelf
	for range segmentSize + 2000 {
		s.put(tuple.Fields{"x": random.IntN(1000)})
	}
	s.between = func() {
		for range 200 {
			s.put(tuple.Fields{"x": random.IntN(1000)})
			s.drop(Ref(random.IntN(int(s.last))))
		}
	}
	for range 20 {
		template, end := tuple.Where(fmt.Sprint("x<", random.IntN(20))), s.last
		got, _ := s.find(template)
		got = slices.DeleteFunc(got, func(ref Ref) bool { _, ok := s.Get(ref); return !ok })
		if want := slices.DeleteFunc(s.scan(template), func(ref Ref) bool { return ref > end }); !slices.Equal(got, want) {
			t.Fatalf("%v: got %v, want %v", template, got, want)
		}
	}
}

func TestLongListsAreIndexedOnDemand(t *testing.T) {
	var s shelf
	list := func(from, n int) []int {
		numbers := make([]int, n)
		for i := range numbers {
			numbers[i] = from + i
		}
		return numbers
	}
	for i := range 500 {
		s.put(tuple.Fields{"samples": list(i*100, 100)})
	}
	waveform := s.put(tuple.Fields{"samples": list(40_000, 100_000)})
	if terms := len(s.singles) + len(s.shared); terms > 2 {
		t.Errorf("the index has %d terms, want one for the type and one for the field", terms)
	}
	got, candidates := s.find(tuple.Where("samples=40050"))
	if !slices.Equal(got, []Ref{401, waveform}) || candidates > orderAfter+2 {
		t.Errorf("found %v among %d candidates", got, candidates)
	}
	if bytes := s.meter.Load(); bytes != 500*100*keyBytes+segmentBytes {
		t.Errorf("%d bytes are counted", bytes)
	}
}

func TestTemplatesAnswerAsAScanDoes(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var set Templates[int]
		all, filings := map[int][]tuple.Template{}, map[int]Filing{}
		for i := range 40 {
			all[i] = rapid.SliceOfN(rapid.Custom(someTemplate), 1, 2).Draw(t, "templates")
			filings[i] = set.Add(i, all[i])
		}
		for i := range 40 {
			made, visited := tuple.Must("T", tuple.Fields{"x": someValue().Draw(t, "x")}), map[int]bool{}
			set.Visit(made, func(n int) { visited[n] = true })
			for n, templates := range all {
				if !visited[n] && slices.ContainsFunc(templates, func(t tuple.Template) bool { return t.Matches(made) }) {
					t.Fatalf("%v did not find %v", made, templates)
				}
			}
			set.Remove(filings[i])
			delete(all, i)
		}
		if len(set.ranges) > 0 {
			t.Fatal("ranges outlived their templates")
		}
	})
}

func TestATupleVisitsFewOfManyTemplates(t *testing.T) {
	for _, form := range []string{"id=%[1]d kind=job", "kind=job id=%[1]d", "kind=job id>=%[1]d id<%[1]d.5", "id>%[1]d000 kind=job"} {
		var set Templates[int]
		for i := range 3000 {
			set.Add(i, []tuple.Template{tuple.Type("T").Where(strings.Fields(fmt.Sprintf(form, i))...)})
		}
		visits := 0
		if set.Visit(tuple.Must("T", tuple.Fields{"kind": "job", "id": 1500}), func(int) { visits++ }); visits == 0 || visits > 3*crowded {
			t.Errorf("%s: %d visits", form, visits)
		}
	}
}
