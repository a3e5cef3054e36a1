package registrar

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/history"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
)

func kinds(r *Registrar) string {
	var words []string
	for _, e := range r.recorder.entries() {
		words = append(words, string(e.Kind))
	}
	return strings.Join(words, " ")
}

func settle(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// report changes the item under a lease, as a sensor does.
func report(t *testing.T, r *Registrar, lease leasing.ID, value any) {
	t.Helper()
	reading := tuple.Must("Reading", tuple.Fields{"n": value})
	must(r.edit(t.Context(), catalog.EditRequest{Lease: lease, Edit: catalog.Edit{Clear: true, Add: []tuple.Tuple{reading}}}))
}

func TestACrashIsDatedAndWhatItLostIsExplained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		hold(t, open(t, dir), request(1, leasing.Forever))
		settle(time.Hour + time.Second)
		left, crashed := crash(t, dir), time.Now()
		must(0, os.Chtimes(filepath.Join(left, historyName), time.Time{}, must(os.Stat(filepath.Join(dir, historyName))).ModTime()))
		must(0, os.Remove(filepath.Join(left, journalName)))
		settle(5 * time.Hour)

		r := open(t, left)
		if got := kinds(r); got != "started added stopped started removed" {
			t.Fatalf("the history is %s", got)
		}
		entries := r.recorder.entries()
		if off := crashed.Sub(time.Unix(0, entries[2].Time)); off < 0 || off > aliveInterval || entries[4].Reason != catalog.Lost {
			t.Errorf("the crash is dated %v early, and the item is %s", off, entries[4].Reason)
		}
	})
}

func TestATornOrDamagedHistoryKeepsWhatIsWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		r := open(t, dir)
		var ends []int
		for n := range byte(3) {
			hold(t, r, request(n+1, leasing.Forever))
			settle(time.Second)
			ends = append(ends, int(must(os.Stat(filepath.Join(dir, historyName))).Size()))
		}
		whole := must(os.ReadFile(filepath.Join(dir, historyName)))
		flipped := slices.Clone(whole)
		flipped[ends[1]-1]++
		for name, c := range map[string]struct {
			data     []byte
			want     string
			setAside bool
		}{
			"torn header":  {whole[:ends[1]+5], "started added added stopped started", false},
			"torn payload": {whole[:ends[2]-1], "started added added stopped started", false},
			"zeros":        {append(whole[:ends[1]:ends[1]], make([]byte, 99)...), "started added added stopped started", false},
			"flipped bit":  {flipped, "started added stopped started", true},
			"empty":        {nil, "started", true},
		} {
			left := crash(t, dir)
			must(0, os.WriteFile(filepath.Join(left, historyName), c.data, 0o600))
			again := open(t, left)
			_, err := os.Stat(filepath.Join(left, historyName+".damaged"))
			if got := kinds(again); got != c.want || (err == nil) != c.setAside {
				t.Errorf("%s: the history is %q, and the file set aside gives %v", name, got, err)
			}
			must(0, again.Close())
			if got := kinds(open(t, left)); got != c.want+" stopped started" {
				t.Errorf("%s: after another start the history is %q", name, got)
			}
		}
	})
}

func TestAChattyItemDisplacesOnlyItselfAndAgeTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := Config{ID: registrarID, Dir: t.TempDir(), HistoryBytes: minHistoryBytes}
		r := must(New(t.Context(), config))
		hold(t, r, request(1, time.Second))
		settle(2 * time.Second)
		chatty := hold(t, r, request(2, leasing.Forever)).Lease.ID
		for i := range 3000 {
			report(t, r, chatty, fmt.Sprintf("%01000d", i))
			if i%100 == 99 {
				settle(time.Second)
				if file, held := must(os.Stat(filepath.Join(config.Dir, historyName))).Size(), history.SizeOf(r.recorder.entries()); file > 2*minHistoryBytes || held > minHistoryBytes {
					t.Fatalf("the history takes %d bytes on disk, and %d in memory", file, held)
				}
			}
		}
		must(0, r.Close())
		r = must(New(t.Context(), config))
		if got := kinds(r); !strings.HasPrefix(got, "dropped-changes started added removed added changed") {
			t.Errorf("the history begins %.99s", got)
		}
		must(0, r.Close())
		settle(history.MaxAge + time.Second)
		r = must(New(t.Context(), config))
		defer r.Close()
		settle(ageInterval + aliveInterval)
		if got := kinds(r); got != "started" {
			t.Errorf("after a month the history is %.99s", got)
		}
	})
}

func TestEveryStoredHistoryOpensWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		record := func(attributes ...tuple.Tuple) codec.Raw { return request(1, 0, attributes...).Record }
		bare, placed := record(), record(tuple.Must("Location", tuple.Fields{"room": "201"}))
		id, first, second := uuid.UUID{1}, catalog.Stamp{Counter: 7, Nonce: 8}, catalog.Stamp{Counter: 7, Nonce: 8, Version: 1}
		want := []history.Entry{
			{Kind: history.DroppedChanges, Type: "gauge"},
			{Kind: history.DroppedPresence, Type: "job"},
			{Kind: history.Started, Detail: "djinn v1.1.0"},
			{Kind: history.Added, ID: id, Stamp: first, Type: "printer", Record: bare, Origin: "10.0.0.5"},
			{Kind: history.Changed, ID: id, Stamp: second, Type: "printer", Record: placed, Before: bare, Origin: "10.0.0.5"},
			{Kind: history.Removed, ID: id, Stamp: second, Type: "printer", Record: placed, Reason: catalog.Expired, Detail: "its lease ran out"},
			{Kind: history.Stopped, Detail: "shut down"},
		}
		for i := range want {
			want[i].Time = time.Now().Add(time.Duration(i-60) * time.Second).UnixNano()
		}
		sample := func(version int) string { return filepath.Join("testdata", fmt.Sprint("history-", version)) }
		if *writeFixture {
			must(0, os.Mkdir(sample(journalVersion), 0o700))
			j := journal{path: filepath.Join(sample(journalVersion), historyName), magic: historyMagic}
			must(0, j.rewrite(payloadsOf(slices.Chunk(want, 4))))
			j.close()
		}
		for version := 1; version <= journalVersion; version++ {
			got := collect.Map(open(t, crash(t, sample(version))).recorder.entries(), func(e *history.Entry) history.Entry { return *e })
			if last := len(got) - 1; got[last].Kind != history.Started || !slices.Equal(got[:last], want) {
				t.Errorf("format %d gives %+v", version, got)
			}
		}
	})
}

func TestAHistoryThatCannotBeSavedGoesOnAndSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		obstacle := filepath.Join(dir, historyName+".new")
		must(0, os.Mkdir(obstacle, 0o700))
		r := open(t, dir)
		hold(t, r, request(1, leasing.Forever))
		settle(time.Second)
		if about := must(r.about(t.Context(), struct{}{})); about.DiskError == "" || kinds(r) != "started added" {
			t.Fatalf("the registrar says %+v, and has %s", about, kinds(r))
		}
		must(0, os.Remove(obstacle))
		settle(2 * aliveInterval)
		if about, saved := must(r.about(t.Context(), struct{}{})), kinds(open(t, crash(t, dir))); about.DiskError != "" || saved != "started added stopped started" {
			t.Errorf("the registrar says %+v, and has saved %s", about, saved)
		}
	})
}

// BenchmarkRecord has all the work that an arrival causes in the history, on one goroutine: thinning and saving too.
func BenchmarkRecord(b *testing.B) {
	r := must(New(b.Context(), Config{ID: registrarID, Dir: b.TempDir()}))
	must(0, r.Close())
	rec, record := r.recorder, request(1, 0, tuple.Must("Attr", tuple.Fields{"room": "201", "ppm": 30})).Record
	defer rec.journal.close()
	b.ReportAllocs()
	for n := 0; b.Loop(); n++ {
		rec.add(history.Entry{Kind: history.Added, ID: uuid.UUID{1, byte(n), byte(n >> 8), byte(n >> 16)}, Type: "printer", Record: record})
		if rec.freshSize > rec.limit/2 {
			rec.flush()
		}
	}
}
