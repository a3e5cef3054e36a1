package index

import (
	"strings"
	"sync/atomic"

	"github.com/djinn/djinn/tuple"
)

const (
	// proveFrom is the fewest entries for which a proof is worth its memory.
	proveFrom = 8
	// proveStep is the most entries that one call of Proven checks.
	proveStep = 32
	// maxProvenText bounds the memory of a proof.
	maxProvenText = 256
)

// postings are the entries that share a key.
type postings struct {
	list[struct{}]
	proof atomic.Pointer[proof]
}

// A proof says that the entries of some postings meet one clause exactly, and
// not only by its hash. Entries never change, so it stays true.
type proof struct {
	kind    clauseKind
	name    string
	operand tuple.Value
	through atomic.Uint64 // the last ref that it covers
}

// Proven returns a ref up to which all the candidates of c are known to meet it,
// so that a search need not check them again. Each call first checks a few more
// with meets, which must always say the same of one clause and one entry.
// Only a type, or "=" with a scalar, is ever proven.
func (x *Index[V]) Proven(c Clause, meets func(V) bool) Ref {
	if c.kind != ofType && c.kind != ofValue || c.kind == ofValue && x.count(longListTerm(c.name)) > 0 {
		return 0
	}
	shared := x.shared[c.term.key()]
	if shared == nil || shared.size < proveFrom {
		return 0
	}
	p := shared.proofOf(c)
	if p == nil {
		return 0
	}
	through := Ref(p.through.Load())
	if through >= shared.blocks[len(shared.blocks)-1].last() {
		return through
	}
	var at, entry place
	for range proveStep {
		ref := shared.seek(&at, through+1)
		if ref == 0 || x.entries.seek(&entry, ref) != ref || !meets(x.entries.value(entry)) {
			break
		}
		through = ref
	}
	p.through.Store(uint64(through)) // Should that undo another reader's work, it is done again.
	return through
}

// proofOf returns nil if another clause with the same key came first.
func (s *postings) proofOf(c Clause) *proof {
	if s.proof.Load() == nil {
		if len(c.name)+len(c.operand.String()) > maxProvenText {
			return nil
		}
		operand, _ := tuple.ValueOf(c.operand) // A copy, which holds no query in memory.
		s.proof.CompareAndSwap(nil, &proof{kind: c.kind, name: strings.Clone(c.name), operand: operand})
	}
	if p := s.proof.Load(); p.kind == c.kind && p.name == c.name && p.operand == c.operand {
		return p
	}
	return nil
}
