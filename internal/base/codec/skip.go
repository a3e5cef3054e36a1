package codec

import "github.com/djinn/djinn/internal/base/fault"

// An extent is the size of a token, and how many values follow as its contents.
type extent struct {
	size, children uint8
	container      bool
}

// extents has the tokens whose first byte tells their extent, and zero for the others.
var extents = func() (table [256]extent) {
	for code := range table {
		switch {
		case code < fixMap || code >= fixMinus || code == codeNil || code == codeNo || code == codeYes:
			table[code].size = 1
		case code < fixArray:
			table[code] = extent{1, 2 * uint8(code-fixMap), true}
		case code < fixText:
			table[code] = extent{1, uint8(code - fixArray), true}
		case code < codeNil:
			table[code].size = 1 + uint8(code-fixText)
		case code >= uint1 && code < fixExt1:
			table[code].size = 1 + 1<<((code-uint1)%4)
		case code == float8:
			table[code].size = 9
		}
	}
	return table
}()

// skipToken consumes one token, and returns how many values follow as its contents.
func (r *Reader) skipToken() (children int, container bool) {
	t := r.next()
	return t.children(), t.kind == KindArray || t.kind == KindMap
}

// shortToken measures the commonest tokens, at the start of data. For any other
// the size is 0. The size may be more than data holds.
func shortToken(data string) (size int, e extent) {
	if len(data) < 2 {
		return 0, e
	}
	if data[0] == text8 || data[0] == bin8 {
		return 2 + int(data[1]), e
	}
	e = extents[data[0]]
	return int(e.size), e
}

// Skip consumes the next whole value.
func (r *Reader) Skip() {
	data, at := r.input, r.at
	for due := 1; due > 0; due-- {
		if at < len(data) && data[at]&^0x1f == fixText && int(data[at]&0x1f) < len(data)-at { // The commonest by far.
			at += 1 + int(data[at]&0x1f)
			continue
		}
		if size, e := shortToken(data[at:]); size > 0 && size <= len(data)-at {
			at, due = at+size, due+int(e.children)
			continue
		}
		r.at = at
		children, _ := r.skipToken()
		if due += children; due-1 > r.Len() {
			r.Fail(errTruncated)
		}
		if at = r.at; r.err != nil {
			return
		}
	}
	r.at = at
}

// Raw consumes the next whole value and returns its encoding.
func (r *Reader) Raw() Raw {
	from := r.at
	r.Skip()
	return r.since(from)
}

// since returns what was consumed after r.at was from.
func (r *Reader) since(from int) Raw {
	if r.err != nil {
		return ""
	}
	return Raw(r.input[from:r.at])
}

// Check reports whether data is exactly one well-formed value that nests at
// most maxDepth arrays and maps. It does not look inside text.
func Check(data string, maxDepth int) error {
	r := NewReader(data)
	outer := make([]int, 0, MaxFrameDepth) // values still due in each open container
	for at, due := 0, 1; ; {
		for due == 0 {
			if len(outer) == 0 {
				r.at = at
				return r.End()
			}
			due, outer = outer[len(outer)-1], outer[:len(outer)-1]
		}
		due--
		size, e := shortToken(data[at:])
		children, container := int(e.children), e.container
		if size > 0 && size <= len(data)-at {
			at += size
		} else {
			r.at = at
			if children, container = r.skipToken(); r.err != nil {
				return r.err
			}
			at = r.at
		}
		if container {
			if len(outer) >= maxDepth {
				return fault.Limit("nesting", len(outer)+1, maxDepth)
			}
			outer, due = append(outer, due), children
		}
	}
}
