package history

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/lookup/catalog"
)

func TestParseTime(t *testing.T) {
	now := time.Date(2026, 3, 4, 9, 30, 0, 0, time.FixedZone("", 3600)) // a Wednesday
	for want, texts := range map[string][]string{
		"2026-03-04 09:30:00": {"now", "0s"},
		"2026-03-03 21:30:00": {"12h", "-12h", " 12 Hours  ago", "0.5d", "11h 60min", "43200.000000s", "last 12 hours", "the past 12h"},
		"2026-03-04 08:30:00": {"an hour ago", "last hour", "@1772609400", "07:30 UTC"},
		"2026-03-03 18:00:00": {"last night", "yesterday at 6pm", "Tuesday, 18:00", "last tue 18:00", "Mar 3 18:00", "3 March at 6 pm"},
		"2025-08-31 12:00:00": {"aug 31 noon", "31 august at noon"},
		"2026-02-23 21:30:00": {"1w1d12h"},
		"2026-03-04 00:00:00": {"today", "wednesday", "2026-03-04", "midnight"},
		"2026-03-04 06:00:00": {"06:00", "6:00", "6am", "2026-03-04T05:00:00Z", "2026-03-04T07:00:00+02:00", "2026-03-04T07:00:00 02:00"},
		"2026-03-04 07:00:00": {"2026-03-04 08:00:00+02:00", "2026-03-04 01:00:00 -0500", "2026-03-04T06:00Z", "2026-03-04 06:00:00 UTC"},
		"2026-03-03 22:00:00": {"22:00", "10 PM", "yesterday 22:00", "Tue 10pm", "2026-03-03 22:00", "2026-03-03T22:00:00"},
		"2026-02-25 18:00:00": {"wed 18:00", "last wednesday 18:00"},
	} {
		for _, text := range texts {
			if got, err := ParseTime(text, now); err != nil || got.In(now.Location()).Format(time.DateTime) != want {
				t.Errorf("%q gives %v, %v, want %s", text, got, err, want)
			}
		}
	}
	for _, text := range []string{"", "12", "h", "ago", "1.2.3h", "12x", "1M", "1 2h", "25:00", "yesterday noonish", "2026-02-30", "tomorrow", "3/4/2026", "last", "last utc", "last orders", "at", "@", "@-1", "feb 29", "jan", "+2h"} {
		if got, err := ParseTime(text, now); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
}

func TestNoFloodDisplacesAQuietService(t *testing.T) {
	const limit = 1 << 20
	random := rand.New(rand.NewPCG(1, 2))
	someID := func(of int) uuid.UUID { return uuid.NewMD5(uuid.Nil, fmt.Append(nil, random.IntN(of))) }
	for name, flood := range map[string]func() Entry{
		"one that changes":        func() Entry { return Entry{Kind: Changed, Type: "scope", ID: someID(1)} },
		"many that change":        func() Entry { return Entry{Kind: Changed, Type: "scope", ID: someID(5000)} },
		"one that flaps":          func() Entry { return Entry{Kind: Removed, Type: "scope", ID: someID(1)} },
		"jobs that come and go":   func() Entry { return Entry{Kind: Removed, Type: "job", ID: someID(1 << 30)} },
		"fifty types of the same": func() Entry { return Entry{Kind: Added, Type: fmt.Sprint(random.IntN(50)), ID: someID(1 << 30)} },
	} {
		quiet := &Entry{Time: 1, Kind: Removed, Type: "scope", ID: uuid.UUID{1}, Record: "r"}
		entries := []*Entry{quiet}
		for range 5 {
			for range 3000 {
				e := flood()
				e.Time, e.Record = entries[len(entries)-1].Time+1, codec.Raw(strings.Repeat("x", 1+random.IntN(400)))
				entries = append(entries, &e)
			}
			newest := entries[len(entries)-1]
			entries = Thin(entries, limit, 0)
			if size := SizeOf(entries); size > limit*3/4 || !slices.Contains(entries, quiet) || !slices.Contains(entries, newest) || !entries[0].isMark() {
				t.Fatalf("%s: %d bytes are left, with the quiet one %v", name, size, slices.Contains(entries, quiet))
			}
		}
	}
}

func TestCountlessTypesLoseTheirOldestAndShareAMark(t *testing.T) {
	var entries []*Entry
	for i := range 20_000 {
		entries = append(entries, &Entry{Time: int64(i + 1), Kind: Added, Type: fmt.Sprint(i), ID: uuid.New(), Record: "r"})
	}
	kept := Thin(entries, 1<<20, 0)
	marks := slices.IndexFunc(kept, func(e *Entry) bool { return !e.isMark() })
	if rest := kept[marks:]; marks > maxMarks || len(rest) < 4000 || !slices.Equal(rest, entries[len(entries)-len(rest):]) {
		t.Errorf("%d marks and %d entries are left", marks, len(rest))
	}
}

func TestMerge(t *testing.T) {
	// A report is: second, source, kind or reason, counter, version.
	for name, c := range map[string]struct{ reports, want string }{
		"a holder that returns":        {"0 0 added 1 0, 0 1 added 1 0, 5 0 expired 1 0, 6 1 expired 1 0, 9 1 added 1 0, 9 0 added 1 0", "0 added, 5 expired, 9 added"},
		"a short life, and some skew":  {"0 0 added 1 0, 0 0 cancelled 1 0, 1 1 added 1 0, 1 1 cancelled 1 0", "0 added, 0 cancelled"},
		"a server that missed changes": {"0 0 added 1 0, 1 0 changed 1 1, 2 0 changed 1 2, 9 1 changed 1 2, 9 2 added 1 3", "0 added, 1 changed, 2 changed, 9 changed"},
		"the better cause":             {"0 0 expired 1 0, 3 1 cancelled 1 0, 9 2 lost 1 0", "0 cancelled"},
		"late news of an earlier run":  {"0 0 added 1 0, 1 0 changed 2 0, 9 1 expired 1 0", "0 added, 1 changed"},
		"a clock that was set back":    {"0 0 expired 5 0, 1 0 added 2 0, 1 1 added 2 0", "0 expired, 1 added"},
	} {
		var reports []Report
		for text := range strings.SplitSeq(c.reports, ", ") {
			r := Report{Entry: Entry{ID: uuid.UUID{1}, Record: "r"}}
			if _, err := fmt.Sscan(text, &r.Time, &r.Source, &r.Kind, &r.Stamp.Counter, &r.Stamp.Version); err != nil {
				t.Fatal(err)
			}
			if r.Time *= int64(time.Second); r.Kind != Added && r.Kind != Changed {
				r.Kind, r.Reason = Removed, catalog.Reason(r.Kind)
			}
			reports = append(reports, r)
		}
		var got []string
		for _, r := range Merge(reports) {
			got = append(got, fmt.Sprintf("%d %s", r.Time/int64(time.Second), strings.TrimPrefix(string(r.Kind), string(Removed))+string(r.Reason)))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: got %q, want %s", name, got, c.want)
		}
	}
}

func TestOnlyAServerInItsPlaceReplacesOneThatWent(t *testing.T) {
	now, went := time.Now(), catalog.Item{Name: "hub", Endpoints: []catalog.Endpoint{{Addr: "10.0.0.2:7160"}}}
	for _, c := range []struct {
		host, addr string
		uptime     time.Duration
		want       bool
	}{
		{"hub", "[::1]:7160", time.Hour, true},
		{"hub", "10.0.0.2:40001", 9 * time.Second, true},
		{"hub", "10.0.0.2:17160", time.Minute, false},
		{"spare", "10.0.0.3:7160", 0, false},
	} {
		if Replaces(c.host, c.addr, now.Add(-c.uptime), went, now) != c.want {
			t.Errorf("%+v: got %v", c, !c.want)
		}
	}
}
