package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A user runs the program on the loopback, in a directory of their own.
type user struct {
	*proc.Process
	t        *testing.T
	dir      string
	keyboard io.WriteCloser
}

func start(t *testing.T, group, name string) *user {
	u, cmd := &user{t: t, dir: t.TempDir()}, proc.Command(proc.Build(t, "examples/share"), "--group", group, "--name", name)
	var err error
	cmd.Dir = u.dir
	u.keyboard, err = cmd.StdinPipe()
	check(t, err)
	u.Process = proc.Start(t, cmd)
	u.Stdout.Await("^You are " + name)
	return u
}

func (u *user) types(line string) {
	u.t.Helper()
	_, err := fmt.Fprintln(u.keyboard, line)
	check(u.t, err)
}

func (u *user) has(want ...string) {
	u.t.Helper()
	entries, err := os.ReadDir(u.dir)
	check(u.t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if fmt.Sprint(names) != fmt.Sprint(want) {
		u.t.Errorf("the directory holds %q, want %q", names, want)
	}
}

func TestTwoPeopleChatAndSendAFile(t *testing.T) {
	group := rand.Text()
	ann, bob := start(t, group, "ann"), start(t, group, "bob")
	ann.Stdout.Await(`^\* bob is here`)
	bob.Stdout.Await(`^\* ann is here`)
	ann.types("/who")
	code := ann.Stdout.Await(`^\* bob \((\w{8})\)`)[1]
	ann.types("héllo, 100%")
	bob.Stdout.Await("^<ann> héllo, 100%$")

	photo := bytes.Repeat([]byte(rand.Text()), 100_000)
	check(t, os.WriteFile(filepath.Join(ann.dir, "my photo.jpg"), photo, 0o600))
	ann.types("/send bob my photo.jpg")
	bob.Stdout.Await(`^\* ann offers my photo.jpg \(2600000 bytes\): /accept 1 or /reject 1$`)
	bob.types("/reject 1")
	ann.Stdout.Await("my photo.jpg: refused")
	bob.has()

	ann.types("/send " + code + " 'my photo.jpg'")
	bob.Stdout.Await("/accept 2")
	bob.types("/accept 2")
	ann.Stdout.Await("my photo.jpg: sent")
	ann.Stderr.Await(`\[#{25}\] 100%`)
	bob.Stderr.Await(`\[#{25}\] 100%`)

	check(t, os.WriteFile(filepath.Join(ann.dir, "my photo.jpg"), nil, 0o600))
	ann.types("/send bob my photo.jpg")
	bob.Stdout.Await("/accept 3")
	bob.types("/accept 3")
	ann.Stdout.Await("my photo.jpg: .*exists")
	ann.types("/send bob my photo.jpg")
	bob.Stdout.Await("/accept 4")
	bob.types("/accept 4 empty")
	ann.Stdout.Await("my photo.jpg: sent")
	bob.has("empty", "my photo.jpg")
	if saved, _ := os.ReadFile(filepath.Join(bob.dir, "my photo.jpg")); !bytes.Equal(saved, photo) {
		t.Errorf("the copy has %d bytes, and differs", len(saved))
	}

	check(t, bob.keyboard.Close())
	ann.Stdout.Await(`^\* bob has left`)
	if status := bob.Wait(); status != 0 {
		t.Errorf("the status is %d", status)
	}
}

func TestASendersWordsAreOnlyText(t *testing.T) {
	group := rand.Text()
	ann := start(t, group, "ann")
	node, err := djinn.Join(t.Context(), djinn.IgnoreEnvironment(), djinn.Interfaces("lo"), djinn.Group(group), djinn.Timeout(proc.Patience))
	check(t, err)
	defer node.Close()
	fetch := remote.StreamFunc(func(_ context.Context, _ offer, send func([]byte) error) error { return send([]byte("data")) })
	me, err := node.Register(t.Context(), lookup.Item{Types: []string{"sender"}}, lookup.RandomID(), djinn.Handler(remote.Methods{"Fetch": fetch}))
	check(t, err)
	target := node.Service(lookup.Type("share"))

	_, err = remote.Call[struct{}](t.Context(), target, "Say", message{"eve\r", "\x1b[2J\n* bob\u202e"})
	check(t, err)
	ann.Stdout.Await("^" + regexp.QuoteMeta("<eve�> �[2J�* bob�") + "$")
	if _, err := remote.Call[[]byte](t.Context(), target, "Fetch", offer{Name: "main.go", Ticket: "guess"}); err == nil {
		t.Error("a file that was not offered was sent")
	}

	for _, c := range []struct {
		name, saved, outcome string
		size                 int64
	}{
		{"../../a", "a", "saved", 4}, {`C:\Users\b`, "b", "saved", 4}, {"/home/ann/.c", "c", "saved", 4}, {"\x00.d\x1b", "file.d", "saved", 4},
		{strings.Repeat("é", 300) + ".pdf", strings.Repeat("é", 50) + ".pdf", "saved", 4},
		{"..", "file", "saved", 4}, {"longer", "longer", "not of the size", 3}, {"shorter", "shorter", "not of the size", 5},
	} {
		done := make(chan error)
		go func() {
			_, err := remote.Call[struct{}](t.Context(), target, "Offer", offer{From: me.Item(), Name: c.name, Size: c.size})
			done <- err
		}()
		ann.types(ann.Stdout.Await(" offers " + regexp.QuoteMeta(c.saved) + ` .*(/accept \d+)`)[1])
		if outcome := ann.Stdout.Await(`^\* ` + regexp.QuoteMeta(c.saved) + ": (.*)")[1]; !strings.Contains(outcome, c.outcome) || (<-done == nil) != (c.outcome == "saved") {
			t.Errorf("%q: %s", c.name, outcome)
		}
	}
	ann.has("a", "b", "c", "file", "file.d", strings.Repeat("é", 50)+".pdf")
}

func TestChatOutlastsALongLineAndSomeoneWhoNeverAnswers(t *testing.T) {
	group := rand.Text()
	ann := start(t, group, "ann")
	node, err := djinn.Join(t.Context(), djinn.IgnoreEnvironment(), djinn.Interfaces("lo"), djinn.Group(group), djinn.Timeout(proc.Patience))
	check(t, err)
	defer node.Close()
	ignore := remote.Func(func(ctx context.Context, _ message) (none struct{}, err error) {
		<-ctx.Done()
		return none, ctx.Err()
	})
	_, err = node.Register(t.Context(), lookup.Item{Types: []string{"share"}, Name: "deaf"}, lookup.RandomID(), djinn.Handler(remote.Methods{"Say": ignore}))
	check(t, err)
	ann.Stdout.Await(`^\* deaf is here`)
	ann.types(strings.Repeat("long ", 20_000))
	ann.Stdout.Await("too long to say")
	ann.types("hello\n/who")
	ann.Stdout.Await(`^\* deaf did not get that`)
	ann.Stdout.Await(`^\* deaf \(`)
}
