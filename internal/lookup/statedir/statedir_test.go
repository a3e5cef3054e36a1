package statedir

import (
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func dirWith(t *testing.T, text string) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "identity"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

// Stored items keep their IDs and owners only while these stay as they are.
func TestDerivedValuesNeverChange(t *testing.T) {
	secret := must(Open(dirWith(t, strings.Repeat("01", 32)+"\r\n")))
	owner, admin := secret.Owner(uuid.UUID{1}, uuid.UUID{2}), secret.Admin(uuid.UUID{1})
	for got, want := range map[string]string{
		secret.ID("lamp", "desk").String(): "933524a4-d893-8da4-b22e-ddccc72b97b1",
		hex.EncodeToString(owner[:]):       "e6d543d697165de9d2ee22f994e41612",
		hex.EncodeToString(admin[:]):       "011c555d94af8ebb98ed3dd5367503ab",
		Public("name").ID().String():       "c6d28adc-847a-8ac7-9924-1ae326d48dc0",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if secret.ID("ab", "c") == secret.ID("a", "bc") {
		t.Error("the parts of an ID run together")
	}
}

func TestFirstRunsAgreeOnOnePrivateSecret(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	if _, err := Read(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("before the first run, Read gave %v", err)
	}
	var ids [8]uuid.UUID
	var runs sync.WaitGroup
	for i := range ids {
		runs.Go(func() { ids[i] = must(Open(dir)).ID() })
	}
	runs.Wait()
	for _, id := range ids {
		if saved := must(Read(dir)).ID(); id != saved {
			t.Errorf("a run has %s, and the directory %s", id, saved)
		}
	}
	if must(Open(t.TempDir())).ID() == ids[0] {
		t.Error("two directories have one secret")
	}
	if mode := must(os.Stat(filepath.Join(dir, fileName))).Mode(); runtime.GOOS != "windows" && mode.Perm() != 0o600 {
		t.Errorf("the secret's mode is %v", mode)
	}
}

func TestADamagedSecretIsRefusedAndKept(t *testing.T) {
	for _, text := range []string{"", "0101", strings.Repeat("zz", 32), strings.Repeat("01", 33)} {
		dir := dirWith(t, text)
		_, err := Open(dir)
		if kept := must(os.ReadFile(filepath.Join(dir, fileName))); !errors.Is(err, fault.ErrInvalid) || string(kept) != text {
			t.Errorf("%q gave %v, and became %q", text, err, kept)
		}
	}
}

func TestAnItemIsClaimedOnceAtATime(t *testing.T) {
	dir := t.TempDir()
	first, second := must(Open(dir)), must(Open(dir))
	claim := must(first.Claim(uuid.UUID{1}))
	if _, err := second.Claim(uuid.UUID{1}); !errors.Is(err, ErrLocked) {
		t.Fatalf("a second claim gave %v", err)
	}
	must(second.Claim(uuid.UUID{2})).Close()
	claim.Close()
	defer must(second.Claim(uuid.UUID{1})).Close()
	claim.Close()
	if _, err := first.Claim(uuid.UUID{1}); !errors.Is(err, ErrLocked) {
		t.Errorf("after the old claim was closed again, a third gave %v", err)
	}
}

func TestAFailedWriteLeavesTheOldFile(t *testing.T) {
	dir, full := dirWith(t, "old"), errors.New("disk full")
	path := filepath.Join(dir, fileName)
	err := ReplaceFile(path, func(w io.Writer) error {
		must(io.WriteString(w, "ne"))
		return full
	})
	if text, files := must(os.ReadFile(path)), must(os.ReadDir(dir)); !errors.Is(err, full) || string(text) != "old" || len(files) != 1 {
		t.Errorf("got %v, %q and %v", err, text, files)
	}
}
