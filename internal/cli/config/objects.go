package config

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"unicode"

	"github.com/djinn/djinn/internal/base/fault"
)

// An Object is one JSON object of a stream.
type Object struct {
	Text []byte
	// Line is where it starts, and Element its place in an array from 1, or 0 if it is in none.
	Line, Element int
}

// Place says where o is, for an error.
func (o Object) Place() string {
	if o.Element == 0 {
		return fmt.Sprintf("line %d", o.Line)
	}
	return fmt.Sprintf("line %d, element %d", o.Line, o.Element)
}

// IsLine reports whether o is as JSON Lines has it.
func (o Object) IsLine() bool { return o.Element == 0 && !bytes.ContainsRune(o.Text, '\n') }

const wantObjects = `give JSON objects such as {"n":1}: one to a line, indented, or in an array`

// Objects yields the objects of a stream of JSON values, each as soon as it is whole.
// An array stands for its elements. An error is the last thing yielded.
func Objects(r io.Reader) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		s := objectStream{source: lineFeeder{r: bufio.NewReader(asUTF8(r))}}
		s.decoder = json.NewDecoder(&s.source)
		for {
			o, err := s.next()
			if err != nil && !errors.Is(err, io.EOF) {
				yield(o, err)
			}
			if err != nil || o.Text != nil && !yield(o, nil) {
				return
			}
		}
	}
}

type objectStream struct {
	source  lineFeeder
	decoder *json.Decoder
	// element is the place of the next value in the array that is open, or 0.
	element int
}

// next returns an Object with no Text for the start or the end of an array.
func (s *objectStream) next() (Object, error) {
	s.source.allowance = MaxLineSize
	more := s.decoder.More()
	o := Object{Line: s.source.line, Element: s.element}
	var first [1]byte
	_, _ = s.decoder.Buffered().Read(first[:]) // At the end of the input there is none.
	if opens, closes := s.element == 0 && first[0] == '[', s.element > 0 && !more; opens || closes {
		if _, err := s.decoder.Token(); err != nil {
			return o, s.explain(o, err)
		}
		if s.element = 0; opens {
			s.element = 1
		}
		return Object{}, nil
	}
	var text json.RawMessage
	if err := s.decoder.Decode(&text); errors.Is(err, io.EOF) && s.element == 0 {
		return o, io.EOF
	} else if err != nil {
		return o, s.explain(o, err)
	}
	if o.Text = text; s.element > 0 { // The look ahead found the comma before it.
		o.Line, s.element = s.source.line-bytes.Count(text, []byte("\n")), s.element+1
	}
	if text[0] != '{' && string(text) != "null" { // On the bus, null is a message with no fields.
		return o, fault.Invalidf("%s: %.40s is not an object\n%s", o.Place(), text, wantObjects)
	}
	return o, nil
}

func (s *objectStream) explain(o Object, err error) error {
	_, isSyntax := errors.AsType[*json.SyntaxError](err)
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fault.Invalidf("%s: the input ends before this JSON value does\n%s", o.Place(), wantObjects)
	case isSyntax && s.source.line != o.Line:
		return fault.Invalidf("%s: bad JSON: %v, on line %d\n%s", o.Place(), err, s.source.line, wantObjects)
	case isSyntax:
		return fault.Invalidf("%s: bad JSON: %v\n%s", o.Place(), err, wantObjects)
	}
	return fmt.Errorf("%s: %w", o.Place(), err)
}

// A lineFeeder reads no further than the end of a line at a time, so that it knows which
// line its decoder is on. It leaves out blank lines, and the space around the others.
type lineFeeder struct {
	r *bufio.Reader
	// allowance is how many more bytes the value in hand may take.
	allowance int
	line      int
	midLine   bool
	unread    []byte
	err       error
}

func (f *lineFeeder) Read(p []byte) (int, error) {
	for len(f.unread) == 0 && f.err == nil {
		f.fill()
	}
	if len(f.unread) == 0 {
		return 0, f.err
	}
	n := copy(p, f.unread)
	f.unread, f.allowance = f.unread[n:], f.allowance-n
	return n, nil
}

func (f *lineFeeder) fill() {
	if f.allowance < 0 {
		f.err = fault.Errorf(fault.ErrLimit, "the size of a JSON value is over the limit of %d bytes", MaxLineSize)
		return
	}
	part, err := f.r.ReadSlice('\n')
	starts := !f.midLine
	if starts && len(part) > 0 {
		f.line, part = f.line+1, bytes.TrimLeftFunc(part, unicode.IsSpace)
	}
	if f.midLine = errors.Is(err, bufio.ErrBufferFull); !f.midLine {
		f.err = err
		if part = bytes.TrimRightFunc(part, unicode.IsSpace); len(part) > 0 || !starts {
			part = append(part, '\n')
		}
	}
	f.unread = part
}
