// Package duration reads lengths of time as people type them.
package duration

import (
	"math"
	"strings"
	"time"
	"unicode"
)

const day = 24 * time.Hour

// Parse reads all that [time.ParseDuration] does, and also days, weeks, months of 31 days, and
// units in words and in any case: "2d", "1w 3d", "1.5 Hours". It reports false for anything
// else, and for more than a [time.Duration] holds.
func Parse(text string) (total time.Duration, ok bool) {
	text = strings.TrimSpace(text)
	if d, err := time.ParseDuration(text); err == nil {
		return d, true
	}
	rest, negative := strings.CutPrefix(text, "-")
	if !negative {
		rest = strings.TrimPrefix(rest, "+")
	}
	for {
		number, afterNumber := cutWhile(rest, func(r rune) bool { return r == '.' || '0' <= r && r <= '9' })
		word, afterUnit := cutWhile(strings.TrimSpace(afterNumber), unicode.IsLetter)
		part, ok := product(number, unitOf(word))
		if !ok || part > math.MaxInt64-total {
			return 0, false
		}
		if total += part; afterUnit == "" {
			break
		}
		rest = strings.TrimSpace(strings.TrimPrefix(afterUnit, ","))
	}
	if negative {
		return -total, true
	}
	return total, true
}

func cutWhile(text string, belongs func(rune) bool) (start, rest string) {
	rest = strings.TrimLeftFunc(text, belongs)
	return text[:len(text)-len(rest)], rest
}

// product leaves the decimal number to the standard library, which is exact where a float is not.
func product(number string, unit time.Duration) (time.Duration, bool) {
	if unit == 0 {
		return 0, false
	}
	suffix, base := "s", time.Second
	if unit < base {
		suffix, base = strings.TrimPrefix(unit.String(), "1"), unit
	}
	d, err := time.ParseDuration(number + suffix)
	factor := int64(unit / base)
	if err != nil || int64(d) > math.MaxInt64/factor {
		return 0, false
	}
	return time.Duration(int64(d) * factor), true
}

// unitOf returns 0 for a word that is no unit.
func unitOf(word string) time.Duration {
	if word == "M" { // Some mean a month by it, and some a minute.
		return 0
	}
	switch strings.ToLower(word) {
	case "ns":
		return time.Nanosecond
	case "us", "µs", "μs":
		return time.Microsecond
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "week", "weeks":
		return 7 * day
	case "month", "months":
		return 31 * day
	}
	return 0
}
