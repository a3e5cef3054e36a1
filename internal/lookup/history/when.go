package history

import (
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/djinn/djinn/internal/base/duration"
	"github.com/djinn/djinn/internal/base/fault"
)

const week = 7 // days

// ParseTime reads a time in the past as people give it: how long ago ("12h", "2 days ago"), a day
// ("yesterday", "friday", "jan 31", "2026-01-31"), a time of day ("22:00", "10pm"), a day with a time, RFC 3339,
// or "@" and Unix seconds. What comes round again means the latest one. The zone is now's, unless one is given.
func ParseTime(text string, now time.Time) (time.Time, error) {
	words := plainWords(text)
	if seconds, ok := strings.CutPrefix(words, "@"); ok {
		if n, err := strconv.ParseUint(seconds, 10, 33); err == nil {
			return time.Unix(int64(n), 0), nil
		}
	}
	if ago, ok := parseAgo(text); ok {
		return now.Add(-ago), nil
	}
	if t, ok := parseZoned(words); ok {
		return t, nil
	}
	if rest, ok := strings.CutSuffix(words, " utc"); ok {
		words, now = rest, now.UTC()
	}
	if rest, ok := strings.CutPrefix(words, "last "); ok { // "last friday" is never today
		if date, every, _ := parseDay(strings.Fields(rest)[0], now.AddDate(0, 0, -1)); every == week {
			words = date.Format(time.DateOnly) + strings.TrimLeftFunc(rest, unicode.IsLetter)
		}
	}
	if t, ok := parseCalendar(words, now); ok {
		return t, nil
	}
	return time.Time{}, fault.Invalidf("%.64q is not a time: give one such as 12h, 2d, yesterday, 22:00, 'friday 18:00' or '2026-01-31 22:00'", text)
}

// plainWords returns text in lower case, with single spaces and one spelling of what has several.
func plainWords(text string) string {
	var words []string
	for word := range strings.FieldsSeq(strings.ToLower(strings.ReplaceAll(text, ", ", " "))) {
		switch word {
		case "at", "the":
			continue
		case "past":
			word = "last"
		case "noon":
			word = "12:00"
		case "midnight":
			word = "00:00"
		}
		words = append(words, word)
	}
	if text = strings.Join(words, " "); text == "last night" {
		return "yesterday 18:00"
	}
	return text
}

// parseZoned reads a date and a time with an offset, as programs print them.
func parseZoned(words string) (time.Time, bool) {
	n := len(time.DateOnly)
	if len(words) <= n || words[n] != 't' && words[n] != ' ' {
		return time.Time{}, false
	}
	// A "+" in a URL arrives as a space.
	clock := strings.NewReplacer(" +", "+", " -", "-", " ", "+", "z", "Z").Replace(words[n+1:])
	for _, layout := range []string{"15:04:05Z07:00", "15:04:05Z0700", "15:04Z07:00", "15:04Z0700"} {
		if t, err := time.Parse(time.DateOnly+layout, words[:n]+clock); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// parseAgo reads a duration, with the words that put it in the past.
func parseAgo(text string) (time.Duration, bool) {
	var span, one string
	for word := range strings.FieldsSeq(text) {
		switch strings.ToLower(word) {
		case "the", "ago":
		case "a", "an", "last", "past":
			one = "1"
		case "now":
			span += " 0s"
		default:
			span += " " + word
		}
	}
	ago, ok := duration.Parse(span)
	if !ok && one != "" { // as in "last week"
		ago, ok = duration.Parse(one + span)
	}
	return ago.Abs(), ok && !strings.Contains(span, "+") // which would mean the future
}

func parseCalendar(words string, now time.Time) (time.Time, bool) {
	if n := len(time.DateOnly); len(words) > n && words[n] == 't' && words[4] == '-' {
		words = words[:n] + " " + words[n+1:]
	}
	words = numberMonth(words, now)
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

// numberMonth rewrites a beginning such as "jan 31" or "31 january" as the latest such date.
func numberMonth(words string, now time.Time) string {
	parts := strings.SplitN(words, " ", 3)
	if len(parts) < 2 {
		return words
	}
	for _, layout := range []string{"Jan 2", "January 2", "2 Jan", "2 January"} {
		if t, err := time.Parse(layout, parts[0]+" "+parts[1]); err == nil {
			year := now.Year()
			if time.Date(year, t.Month(), t.Day(), 0, 0, 0, 0, now.Location()).After(now) {
				year--
			}
			parts[1] = strconv.Itoa(year) + t.Format("-01-02")
			return strings.Join(parts[1:], " ")
		}
	}
	return words
}

// parseDay returns the day that a word names, and after how many days that name comes round again, if it does.
func parseDay(word string, now time.Time) (date time.Time, every int, ok bool) {
	switch word {
	case "today":
		return now, 0, true
	case "yesterday":
		return now.AddDate(0, 0, -1), 0, true
	}
	for back := range week {
		if date = now.AddDate(0, 0, -back); len(word) >= 3 && strings.HasPrefix(strings.ToLower(date.Weekday().String()), word) {
			return date, week, true
		}
	}
	date, err := time.Parse(time.DateOnly, word)
	return date, 0, err == nil
}
