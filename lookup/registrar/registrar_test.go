package registrar

import (
	"bytes"
	"errors"
	"flag"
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
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/reading"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

var (
	registrarID  = uuid.UUID{0xff}
	writeFixture = flag.Bool("write-fixture", false, "store a journal in the present format under testdata")
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func open(t *testing.T, dir string) *Registrar {
	t.Helper()
	r, err := New(t.Context(), Config{ID: registrarID, Dir: dir, State: dir})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	return r
}

func request(n byte, term time.Duration, attributes ...tuple.Tuple) catalog.Registration {
	record := catalog.Record{Item: catalog.Item{
		ID: uuid.UUID{n}, Types: []string{"printer"}, Name: fmt.Sprint(n), Attributes: attributes,
		Endpoints: []catalog.Endpoint{{Protocol: "tcp", Addr: "10.0.0.5:631"}},
	}}
	record.Stamp.Nonce = uint64(len(attributes))
	return catalog.Registration{Record: must(record.Encode()), Owner: catalog.Token{1}, Host: "host", Term: term}
}

func hold(t *testing.T, r *Registrar, request catalog.Registration) catalog.Grant {
	t.Helper()
	grant := must(r.register(t.Context(), []catalog.Registration{request}))[0]
	if grant.Err() != nil {
		t.Fatal(grant.Err())
	}
	return grant
}

// crash returns a copy of dir as it is on disk now.
func crash(t *testing.T, dir string) string {
	t.Helper()
	copied := t.TempDir()
	if err := os.CopyFS(copied, os.DirFS(dir)); err != nil {
		t.Fatal(err)
	}
	return copied
}

func wantItems(t *testing.T, r *Registrar, want ...string) {
	t.Helper()
	synctest.Wait()
	var names []string
	revisions, _ := r.reader.Snapshot(reading.Viewer{}, &catalog.Query{})
	for _, rev := range revisions {
		names = append(names, rev.Record().Name)
	}
	if slices.Sort(names); !slices.Equal(names, want) {
		t.Fatalf("the registrar holds %q, want %q", names, want)
	}
}

func TestWhatSurvivesACrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		r := open(t, dir)
		must(r.detach(t.Context(), request(1, leasing.Forever)))
		wantItems(t, open(t, crash(t, dir)), "1")

		granted := hold(t, r, request(2, time.Hour)).Lease
		time.Sleep(time.Second)
		restarted := open(t, crash(t, dir))
		wantItems(t, restarted, "1", "2")
		if _, err := restarted.grantor.Renew(granted.ID, time.Hour); err != nil {
			t.Errorf("the lease did not survive: %v", err)
		}
		stranger := request(2, time.Hour)
		stranger.Owner = catalog.Token{2}
		if err := must(restarted.register(t.Context(), []catalog.Registration{stranger}))[0].Err(); !errors.Is(err, remote.ErrDenied) {
			t.Errorf("after the restart a stranger got %v", err)
		}

		must(r.deregister(t.Context(), catalog.Deregistration{ID: uuid.UUID{1}, Owner: catalog.Token{1}}))
		wantItems(t, open(t, crash(t, dir)), "2")
	})
}

func TestLongLeaseKeepsItsRemainder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		r := open(t, dir)
		granted := hold(t, r, request(1, 10*time.Minute)).Lease
		for range 2 {
			time.Sleep(9*time.Minute + 10*time.Second)
			must(r.grantor.Renew(granted.ID, granted.Term))
			time.Sleep(time.Second)
			if _, remaining, _ := open(t, crash(t, dir)).Lease(uuid.UUID{1}); remaining < granted.Term-time.Second {
				t.Errorf("%v remains after a renewal", remaining)
			}
		}
		must(r.grantor.Renew(granted.ID, granted.Term))
		time.Sleep(6*time.Minute + 30*time.Second)
		_, remaining, _ := open(t, crash(t, dir)).Lease(uuid.UUID{1})
		if least := 3*time.Minute + 30*time.Second; remaining < least || remaining > least+checkpointInterval {
			t.Errorf("%v remains", remaining)
		}
	})
}

func TestRestartsDoNotKeepADeadHoldersItem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		r := open(t, dir)
		hold(t, r, request(1, 10*time.Second))
		for _, want := range [][]string{{"1"}, {"1"}, nil} {
			time.Sleep(6 * time.Second)
			r.Close()
			r = open(t, dir)
			wantItems(t, r, want...)
		}
	})
}

func TestJournalStaysBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		r := open(t, dir)
		padding := tuple.Must("Pad", tuple.Fields{"text": strings.Repeat("x", 60_000)})
		for range 60 {
			must(r.detach(t.Context(), request(1, time.Minute, padding)))
		}
		if size := must(os.Stat(filepath.Join(dir, journalName))).Size(); size > 2*journalSlack {
			t.Errorf("the journal has grown to %d bytes", size)
		}
		wantItems(t, open(t, crash(t, dir)), "1")
	})
}

func TestMoreChangesThanTheSaverListsAreAllSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		r := must(New(t.Context(), Config{ID: registrarID, Dir: dir, MaxItems: 2}))
		defer r.Close()
		for n := range byte(3) {
			must(0, r.grantor.Cancel(hold(t, r, request(n+1, time.Minute)).Lease.ID))
		}
		hold(t, r, request(4, time.Minute))
		settle(time.Second)
		wantItems(t, open(t, crash(t, dir)), "4")
	})
}

func TestTornAndDamagedJournals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		r, path := open(t, dir), filepath.Join(dir, journalName)
		must(r.detach(t.Context(), request(1, leasing.Forever)))
		first := must(os.ReadFile(path))
		must(r.detach(t.Context(), request(2, leasing.Forever)))
		whole := must(os.ReadFile(path))
		flip := func(at int) []byte {
			data := slices.Clone(whole)
			data[at] ^= 1
			return data
		}
		for name, c := range map[string]struct {
			data    []byte
			refusal string
		}{
			"cut in a header":     {data: whole[:len(first)+5]},
			"cut in a payload":    {data: whole[:len(whole)-1]},
			"grown but unwritten": {data: append(slices.Clone(first), make([]byte, 100)...)},
			"last block garbled":  {data: flip(len(whole) - 1)},
			"middle garbled":      {flip(len(first) - 1), "damaged"},
			"length garbled":      {flip(len(first)), "damaged"},
			"empty":               {nil, "damaged"},
			"newer":               {bytes.Replace(whole, []byte(" 1\n"), []byte(" 2\n"), 1), "format 2"},
		} {
			dir := t.TempDir()
			path := filepath.Join(dir, journalName)
			must(0, os.WriteFile(path, c.data, 0o600))
			if c.refusal == "" {
				wantItems(t, open(t, dir), "1")
				continue
			}
			_, err := New(t.Context(), Config{ID: registrarID, Dir: dir})
			if err == nil || !strings.Contains(err.Error(), c.refusal) || !strings.Contains(err.Error(), path) {
				t.Errorf("%s: got %v", name, err)
			}
			if !bytes.Equal(must(os.ReadFile(path)), c.data) {
				t.Errorf("%s: the file was changed", name)
			}
		}
	})
}

func TestEveryStoredFormatOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		location := tuple.Must("Location", tuple.Fields{"room": "201"})
		if *writeFixture {
			dir := t.TempDir()
			r := open(t, dir)
			must(r.detach(t.Context(), request(1, leasing.Forever, location)))
			must(r.detach(t.Context(), request(2, time.Hour)))
			must(r.detach(t.Context(), request(3, time.Hour)))
			must(r.deregister(t.Context(), catalog.Deregistration{ID: uuid.UUID{3}, Owner: catalog.Token{1}}))
			must(0, os.CopyFS(filepath.Join("testdata", fmt.Sprint("format-", journalVersion)), os.DirFS(dir)))
		}
		for version := 1; version <= journalVersion; version++ {
			r := open(t, crash(t, filepath.Join("testdata", fmt.Sprint("format-", version))))
			wantItems(t, r, "1", "2")
			rev, _ := r.items.Get(uuid.UUID{1})
			record := rev.Record()
			if term, _, _ := r.Lease(record.ID); term != leasing.Forever || record.Home != registrarID || record.Attributes[0] != location ||
				record.Endpoints[0].Addr != "10.0.0.5:631" || rev.Registration.owner != (catalog.Token{1}) {
				t.Errorf("format %d gives %+v with a term of %v", version, record, term)
			}
		}
	})
}

func TestRepeatedRegistrationGetsTheSameIDAndLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, "")
		first, second := hold(t, r, request(0, time.Minute)), hold(t, r, request(0, time.Minute))
		if first.ID == uuid.Nil || first.ID != second.ID || first.Lease != second.Lease {
			t.Errorf("got %+v and then %+v", first, second)
		}
		wantItems(t, r, "0")
	})
}

func TestOneBadRecordSpoilsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, "")
		typeless := must(codec.Marshal(catalog.Record{Item: catalog.Item{ID: uuid.UUID{9}}}))
		grants := must(r.register(t.Context(), []catalog.Registration{
			{Record: "\x01"}, {Record: typeless}, request(1, time.Minute), request(2, -time.Minute),
		}))
		for i, grant := range grants {
			if errors.Is(grant.Err(), remote.ErrInvalid) == (i == 2) {
				t.Errorf("registration %d got %v", i, grant.Err())
			}
		}
		wantItems(t, r, "1")
	})
}
