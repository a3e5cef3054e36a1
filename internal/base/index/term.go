package index

import (
	"hash/maphash"
	"math"
	"math/bits"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/tuple"
)

// Term is the hash of one fact about an entry, such as its type or the value of
// a field. Different facts may share a term, but one fact never has two. Terms
// differ from process to process, so they must not be stored or sent.
type Term uint64

var typeSeed, fieldSeed, listSeed, valueSeed = maphash.MakeSeed(), maphash.MakeSeed(), maphash.MakeSeed(), maphash.MakeSeed()

// shortList is the most elements of a list that each get a term. The members of a
// store must agree on how many terms a tuple has, so a change needs a new store version.
const shortList = 16

// TypeTerm returns the term that a type and all of its subtypes have.
func TypeTerm(name string) Term { return Term(maphash.String(typeSeed, name)) }

// AppendTypeTerms appends the terms of a type and of each of its supertypes.
func AppendTypeTerms(dst []Term, typeName string) []Term {
	for i := range len(typeName) {
		if typeName[i] == '/' {
			dst = append(dst, TypeTerm(typeName[:i]))
		}
	}
	return append(dst, TypeTerm(typeName))
}

// AppendTerms appends the terms of t: its types, and each field with its value
// or with each element of its list. A long list has one term, whatever it holds.
func AppendTerms(dst []Term, t tuple.Tuple) []Term {
	dst = AppendTypeTerms(dst, t.Type())
	for name, v := range t.Fields() {
		dst = appendFieldTerms(dst, name, v)
	}
	return dst
}

// TextTerm returns the term of a field that holds text.
func TextTerm(field, text string) Term { return fieldTerm(field, hashText(text)) }

func appendFieldTerms(dst []Term, field string, v tuple.Value) []Term {
	if hash, ok := hashScalar(v); ok {
		return append(dst, fieldTerm(field, hash))
	}
	start, n := len(dst), 0
	for elem := range v.Elements() {
		if n++; n > shortList {
			return append(dst[:start], longListTerm(field))
		}
		if hash, ok := hashScalar(elem); ok {
			dst = append(dst, fieldTerm(field, hash))
		}
	}
	return dst
}

// longListTerm returns the term of a field that holds a list that is not short.
func longListTerm(field string) Term { return Term(maphash.String(listSeed, field)) }

func fieldTerm(field string, valueHash uint64) Term {
	high, low := bits.Mul64(maphash.String(fieldSeed, field)|1, valueHash)
	return Term(high ^ low)
}

// hashScalar gives one hash to all the values that "=" may call equal.
func hashScalar(v tuple.Value) (uint64, bool) {
	switch v.Kind() {
	case tuple.KindText:
		return hashText(v.String()), true
	case tuple.KindBool:
		if yes, _ := v.Bool(); yes {
			return hashText("true"), true
		}
		return hashText("false"), true
	case tuple.KindInt:
		n, _ := v.Int()
		return hashNumber(codec.IntNumber(n)), true
	case tuple.KindFloat:
		f, _ := v.Float()
		return hashNumber(codec.FloatNumber(f)), true
	case tuple.KindTime:
		at, _ := v.Time()
		return hashTime(at), true
	case tuple.KindBytes:
		data, _ := v.Bytes()
		return maphash.Bytes(valueSeed, data), true
	default:
		return 0, false
	}
}

func hashText(s string) uint64 {
	if n, ok := codec.ParseNumber(s); ok {
		return hashNumber(n)
	}
	if at, ok := codec.ParseTime(s); ok {
		return hashTime(at)
	}
	if id, ok := codec.ParseUUID(s); ok {
		return maphash.Bytes(valueSeed, id[:])
	}
	return maphash.String(valueSeed, s)
}

func hashNumber(n codec.Number) uint64 {
	if whole, ok := n.Int(); ok {
		return maphash.Comparable(valueSeed, whole)
	}
	return maphash.Comparable(valueSeed, math.Float64bits(n.Float()))
}

func hashTime(at time.Time) uint64 {
	return maphash.Comparable(valueSeed, [2]int64{at.Unix(), int64(at.Nanosecond())})
}
