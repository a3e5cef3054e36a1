package server_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/tuple"
)

var soakFor = flag.Duration("soak", 3*time.Second, "how long TestSoak churns")

// soakSamples is how often usage is measured. The first third is warm-up.
const soakSamples = 30

type soakUsage struct{ heap, goroutines, disk int }

func measureSoak(t *testing.T, state string) (u soakUsage) {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	u.heap, u.goroutines = int(memory.HeapAlloc), runtime.NumGoroutine()
	err := filepath.Walk(state, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return nil // it was replaced meanwhile
		}
		u.disk += int(info.Size())
		// What lies deeper is out of others' reach if these are.
		if runtime.GOOS != "windows" && filepath.Dir(path) == state && info.Mode().Perm()&0o077 != 0 {
			return fmt.Errorf("%s is open to others: %v", path, info.Mode())
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return u
}

// visit is one short life of a node, which uses a little of everything under names of its own.
func visit(ctx context.Context, round int, options []djinn.Option) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	node, err := djinn.Join(ctx, options...)
	if err != nil {
		return err
	}
	defer node.Close()
	name := fmt.Sprint("visitor", round)
	padded := tuple.Must("Job", tuple.Fields{"name": name, "pad": strings.Repeat("x", 4000)})

	cache, err := node.NewCache(lookup.Type(name))
	if err != nil {
		return err
	}
	defer cache.Close()
	_, err = node.Register(ctx, lookup.Item{Types: []string{name}, Attributes: []tuple.Tuple{padded}}, djinn.Handler(remote.Methods{
		"Ping": remote.Func(func(context.Context, struct{}) (string, error) { return name, nil }),
	}))
	if err != nil {
		return err
	}
	if _, err := remote.Call[string](ctx, node.Service(lookup.Type(name)), "Ping", nil); err != nil {
		return err
	}
	// These two are left to expire.
	if _, err := node.RegisterDetached(ctx, lookup.Item{Types: []string{"leftover"}}, 200*time.Millisecond); err != nil {
		return err
	}
	if _, err := node.Space(name).WriteLeased(ctx, 200*time.Millisecond, padded); err != nil {
		return err
	}

	jobs := node.Space("jobs")
	if err := jobs.Write(ctx, padded); err != nil {
		return err
	}
	claim, err := jobs.Claim(ctx, tuple.Template{})
	if err != nil {
		return err
	}
	lock, err := node.Lock(ctx, name)
	if err != nil {
		return err
	}
	sub, err := node.Bus().Subscribe(ctx, name)
	if err != nil {
		return err
	}
	if err := errors.Join(claim.Ack(ctx), lock.Unlock(ctx), node.Bus().Publish(ctx, name, map[string]int{"round": round})); err != nil {
		return err
	}
	_, err = sub.Next(ctx)
	return err
}

// TestSoak churns a keyed server on disk, and compares the last third of the
// run with the middle one. Bounded histories take minutes to fill, so a short
// run judges goroutines alone.
func TestSoak(t *testing.T) {
	state, keyFile := t.TempDir(), filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(keyFile, []byte(secure.NewKey().Text()), 0o600); err != nil {
		t.Fatal(err)
	}
	logger := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	s, err := server.Start(t.Context(), server.Config{
		Groups: []string{"soak"}, Interfaces: []string{"lo"}, Listen: "127.0.0.1:0", NoMulticast: true,
		State: state, Logger: logger, Security: server.SecurityConfig{KeyFile: keyFile},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	options := []djinn.Option{
		djinn.IgnoreEnvironment(), djinn.Interfaces("lo"), djinn.Locator(s.Addr()), djinn.KeyFile(keyFile),
		djinn.State(t.TempDir()), djinn.Logger(logger), djinn.Timeout(time.Minute),
	}

	var samples []soakUsage
	pace := time.Tick(20 * time.Millisecond)
	for round := 0; len(samples) < soakSamples; {
		for end, more := time.Now().Add(*soakFor/soakSamples), true; more; more = time.Now().Before(end) {
			<-pace
			round++
			if err := visit(t.Context(), round, options); err != nil {
				t.Fatalf("round %d: %v", round, err)
			}
		}
		u := measureSoak(t, state)
		samples = append(samples, u)
		t.Logf("%6d rounds: heap %6d KiB, %4d goroutines, disk %6d KiB", round, u.heap>>10, u.goroutines, u.disk>>10)
	}

	flat := func(what string, slack int, of func(soakUsage) int) {
		byUsage := func(a, b soakUsage) int { return cmp.Compare(of(a), of(b)) }
		middle, last := samples[soakSamples/3:2*soakSamples/3], samples[2*soakSamples/3:]
		// Usage rises and falls with compaction; a leak lifts even its low points.
		if before, after := of(slices.MinFunc(middle, byUsage)), of(slices.MinFunc(last, byUsage)); after > before+slack {
			t.Errorf("%s grew from %d to %d", what, before, after)
		}
	}
	flat("the number of goroutines", 5, func(u soakUsage) int { return u.goroutines })
	if *soakFor >= 5*time.Minute {
		flat("the heap", 1<<20, func(u soakUsage) int { return u.heap })
		flat("the state directory", 4<<20, func(u soakUsage) int { return u.disk })
	}
}
