package history

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/djinn/djinn/internal/base/fault"
)

const day = 24 * time.Hour

// ParseTime reads a time in the past as people give it: how long ago ("12h", "2 days ago"), a day
// ("yesterday", "friday", "2026-01-31"), a time of day ("22:00", "10pm"), a day with a time, or
// RFC 3339. A time of day or a weekday means the latest one. The zone is now's.
func ParseTime(text string, now time.Time) (time.Time, error) {
	words := strings.Join(strings.Fields(strings.ToLower(text)), " ")
	if ago, ok := parseAgo(words); ok {
		return now.Add(-ago), nil
	}
	// A "+" in a URL arrives as a space.
	if t, err := time.Parse(time.RFC3339, strings.ToUpper(strings.Replace(words, " ", "+", 1))); err == nil {
		return t, nil
	}
	if t, ok := parseCalendar(words, now); ok {
		return t, nil
	}
	return time.Time{}, fault.Invalidf("%.64q is not a time: give one such as 12h, 2d, yesterday, 22:00, 'friday 18:00' or '2026-01-31 22:00'", text)
}

func parseAgo(words string) (ago time.Duration, ok bool) {
	if words == "now" {
		return 0, true
	}
	rest := strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(words, "-"), "ago"), " ", "")
	total := 0.0
	for ok = rest != ""; ok && rest != ""; {
		afterNumber := strings.TrimLeft(rest, "0123456789.")
		afterUnit := strings.TrimLeftFunc(afterNumber, unicode.IsLetter)
		number, err := strconv.ParseFloat(rest[:len(rest)-len(afterNumber)], 64)
		unit := unitOf(afterNumber[:len(afterNumber)-len(afterUnit)])
		total, rest, ok = total+number*float64(unit), afterUnit, err == nil && unit != 0
	}
	return time.Duration(min(total, math.MaxInt64/2)), ok
}

func unitOf(word string) time.Duration {
	switch word {
	case "ms":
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
		return MaxAge
	}
	return 0
}

func parseCalendar(words string, now time.Time) (time.Time, bool) {
	if n := len(time.DateOnly); len(words) > n && words[n] == 't' {
		words = words[:n] + " " + words[n+1:]
	}
	first, clockText, _ := strings.Cut(words, " ")
	date, every, ok := parseDay(first, now)
	if !ok {
		date, every, clockText = now, 1, words
	}
	var clock time.Time
	if clockText != "" {
		ok = slices.ContainsFunc([]string{"15:04", time.TimeOnly, "3pm", "3:04pm"}, func(layout string) bool {
			var err error
			clock, err = time.Parse(layout, strings.ReplaceAll(clockText, " ", ""))
			return err == nil
		})
	}
	on := func(daysEarlier int) time.Time {
		return time.Date(date.Year(), date.Month(), date.Day()-daysEarlier, clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), now.Location())
	}
	if on(0).After(now) {
		return on(every), ok
	}
	return on(0), ok
}

// parseDay returns the day that a word names, and after how many days that name comes round again, if it does.
func parseDay(word string, now time.Time) (date time.Time, every int, ok bool) {
	switch word {
	case "today":
		return now, 0, true
	case "yesterday":
		return now.AddDate(0, 0, -1), 0, true
	}
	for back := range 7 {
		if date = now.AddDate(0, 0, -back); len(word) >= 3 && strings.HasPrefix(strings.ToLower(date.Weekday().String()), word) {
			return date, 7, true
		}
	}
	date, err := time.Parse(time.DateOnly, word)
	return date, 0, err == nil
}
