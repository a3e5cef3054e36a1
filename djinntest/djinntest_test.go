package djinntest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/djinntest"
	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/space"
)

func registerLamp(t *testing.T, node *djinn.Node) {
	t.Helper()
	if _, err := node.Register(t.Context(), lookup.Item{Types: []string{"lamp"}, Name: "desk"}); err != nil {
		t.Fatal(err)
	}
}

func TestGroupsAndNodesDoNotCollide(t *testing.T) {
	for _, group := range []*djinntest.Group{djinntest.Start(t), djinntest.Start(t)} {
		registerLamp(t, group.Join())
		registerLamp(t, group.Join())
		client := group.Join()
		if _, err := client.Await(t.Context(), lookup.Type("lamp"), 2); err != nil {
			t.Fatal(err)
		}
		if lamps, err := client.Lookup(t.Context(), lookup.Type("lamp")); err != nil || len(lamps) != 2 {
			t.Errorf("found %d lamps (%v), want the group's own two", len(lamps), err)
		}
		if holder, err := client.Store().Holder(t.Context(), "scope"); err == nil && holder.Name != "" {
			t.Fatalf("the lock is held by %q", holder.Name)
		}
		if _, err := client.Lock(t.Context(), "scope", space.As("an earlier group")); err != nil {
			t.Fatal(err)
		}
	}
}

func TestTheUsersSettingsAndFilesAreLeftAlone(t *testing.T) {
	binary := proc.Build(t, "cmd/djinn")
	home := t.TempDir()
	for _, name := range []string{"HOME", "XDG_STATE_HOME", "LocalAppData", "TMPDIR", "TMP", "DJINN_STATE"} {
		t.Setenv(name, home)
	}
	t.Setenv("DJINN_KEY_FILE", filepath.Join(home, "missing.key"))
	t.Setenv("DJINN_STORE", "the user's")
	t.Setenv("DJINN_TIMEOUT", "no duration")

	group := djinntest.Start(t)
	node := group.Join()
	registerLamp(t, node)
	if _, err := node.Lock(t.Context(), "scope"); err != nil {
		t.Fatal(err)
	}
	find := proc.Command(binary, "find", "lamp", "--wait", "20s")
	find.Env = group.Environ()
	if found := proc.Run(t, find); !strings.Contains(found, "desk") {
		t.Errorf("a child process found %q", found)
	}

	group.Close()
	if left, err := os.ReadDir(home); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v (%v)", left, err)
	}
}

// fatalTest notes why a test would have ended.
type fatalTest struct {
	testing.TB
	reason string
}

func (t *fatalTest) Fatalf(format string, args ...any) { t.reason = fmt.Sprintf(format, args...) }

func TestAFailedJoinFailsTheTest(t *testing.T) {
	test := &fatalTest{TB: t}
	group := djinntest.Start(test)
	if group.Join(djinn.KeyFile("missing.key")); !strings.Contains(test.reason, "missing.key") {
		t.Errorf("with a missing key file: %q", test.reason)
	}
	group.Close()
	if group.Join(); !strings.Contains(test.reason, "closed") {
		t.Errorf("after Close: %q", test.reason)
	}
}
