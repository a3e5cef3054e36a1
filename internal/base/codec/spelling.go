package codec

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

// Number is a finite number in a form that makes == exact: a whole number
// within int64 is always held as one, so 3 and 3.0 are the same Number.
type Number struct {
	whole int64
	other float64 // zero if the number is held in whole
}

// IntNumber returns n as a Number.
func IntNumber(n int64) Number { return Number{whole: n} }

// FloatNumber returns the finite f as a Number.
func FloatNumber(f float64) Number {
	if f == math.Trunc(f) && f >= -(1<<63) && f < 1<<63 {
		return Number{whole: int64(f)}
	}
	return Number{other: f}
}

// Int returns the number if it is whole and fits.
func (n Number) Int() (int64, bool) { return n.whole, n.other == 0 }

// Float returns the nearest float64.
func (n Number) Float() float64 { return float64(n.whole) + n.other }

// Compare orders two numbers exactly, even past 2^53.
func (n Number) Compare(m Number) int {
	// Rounding keeps order, and makes a tie only of two ints, or of an int and 2^63.
	return cmp.Or(cmp.Compare(n.Float(), m.Float()), cmp.Compare(n.other, m.other), cmp.Compare(n.whole, m.whole))
}

// ParseNumber reads any decimal spelling of a number: 7, +007, 3.30, .5, 1e3.
func ParseNumber(s string) (Number, bool) {
	mantissa, exponent, scaled := s, "", false
	if s == "" || s[0] > '9' {
		return Number{}, false
	}
	if e := strings.IndexAny(s, "eE"); e >= 0 {
		mantissa, exponent, scaled = s[:e], unsigned(s[e+1:]), true
	}
	whole, fraction, pointed := strings.Cut(unsigned(mantissa), ".")
	if !digits(whole) || !digits(fraction) || !digits(exponent) ||
		len(whole)+len(fraction) == 0 || scaled && exponent == "" {
		return Number{}, false
	}
	if !pointed && !scaled {
		if n, err := strconv.ParseInt(s, 10, 64); err == nil {
			return IntNumber(n), true
		}
	}
	f, err := strconv.ParseFloat(s, 64)
	if err != nil {
		return Number{}, false
	}
	return FloatNumber(f), true
}

func unsigned(s string) string {
	if s != "" && (s[0] == '-' || s[0] == '+') {
		return s[1:]
	}
	return s
}

func digits(s string) bool {
	for i := range len(s) {
		if s[i] < '0' || s[i] > '9' {
			return false
		}
	}
	return true
}

// SpelledAs reports whether s is how the number prints, as an int or as a float.
func (n Number) SpelledAs(s string) bool {
	var room [32]byte
	if whole, ok := n.Int(); ok && s == string(strconv.AppendInt(room[:0], whole, 10)) {
		return true
	}
	return s == string(SpellFloat(room[:0], n.Float()))
}

// SpellFloat appends the shortest text that reads back as f, and as a float.
func SpellFloat(b []byte, f float64) []byte {
	if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e21) {
		return strconv.AppendFloat(b, f, 'e', -1, 64)
	}
	start := len(b)
	if b = strconv.AppendFloat(b, f, 'f', -1, 64); !slices.Contains(b[start:], '.') {
		b = append(b, ".0"...)
	}
	return b
}

// ParseTime reads an RFC 3339 time, or a date, which means its start in UTC.
func ParseTime(s string) (time.Time, bool) {
	if len(s) < len(time.DateOnly) || s[4] != '-' || s[7] != '-' {
		return time.Time{}, false
	}
	layout := time.RFC3339
	if len(s) == len(time.DateOnly) {
		layout = time.DateOnly
	}
	t, err := time.Parse(layout, s)
	return t.UTC(), err == nil
}

// ParseUUID reads the usual 36-character spelling of a UUID.
func ParseUUID(s string) (uuid.UUID, bool) {
	if len(s) != 36 || s[8] != '-' {
		return uuid.Nil, false
	}
	id, err := uuid.Parse(s)
	return id, err == nil
}
