package direct

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/remote"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func keyFile(t *testing.T, contents []byte) string {
	path := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(path, contents, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// acceptAndEcho returns where the accepted party's name will arrive.
func acceptAndEcho(ctx context.Context, invitation *Invitation) <-chan string {
	name := make(chan string, 1)
	go func() {
		if conn, err := invitation.Accept(ctx); err == nil {
			defer conn.Close()
			invitation.Close() // which must leave the stream alone
			name <- conn.Identity()
			_, _ = io.Copy(conn, conn)
		}
	}()
	return name
}

func echoes(t *testing.T, conn *Conn, text string) {
	t.Helper()
	must(io.WriteString(conn, text))
	got := make([]byte, len(text))
	if _, err := io.ReadFull(conn, got); string(got) != text {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestStreamIsPrivateEvenInAnOpenGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		alice, bob := s.Node("alice"), s.Node("bob")
		tap := s.Tap(nil)
		invitation := must(Invite(t.Context(), alice.Client))
		acceptAndEcho(t.Context(), invitation)

		_, addrs, _ := parseTicket(invitation.Ticket())
		guess := base64.RawURLEncoding.EncodeToString([]byte(must(codec.Marshal(ticket{secure.NewKey().Text(), addrs}))))
		for text, want := range map[string]error{guess: remote.ErrDenied, invitation.Ticket()[:40]: remote.ErrInvalid, "": remote.ErrInvalid} {
			if _, err := Dial(t.Context(), bob.Client, text); !errors.Is(err, want) {
				t.Errorf("ticket %q gave %v, want %v", text, err, want)
			}
		}

		conn := must(Dial(t.Context(), bob.Client, invitation.Ticket()+"\n"))
		defer conn.Close()
		time.Sleep(time.Minute)
		echoes(t, conn, "for your eyes only")
		for _, packet := range tap.Packets() {
			if bytes.Contains(packet.Data, []byte("your eyes")) {
				t.Fatal("the text crossed the network")
			}
		}
		if _, err := Dial(t.Context(), bob.Client, invitation.Ticket()); !errors.Is(err, remote.ErrUnreachable) {
			t.Errorf("a second use gave %v", err)
		}
	})
}

func TestTicketIsNotEnoughInAKeyedGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		alice := s.Node("alice", djinn.KeyFile(keyFile(t, []byte(secure.NewKey().Text()))))
		invitation := must(Invite(t.Context(), alice.Client))
		if _, err := Dial(t.Context(), s.Node("eve").Client, invitation.Ticket()); !errors.Is(err, remote.ErrDenied) {
			t.Errorf("an outsider got %v", err)
		}
		invitation.Close()
		if _, err := invitation.Accept(t.Context()); !errors.Is(err, remote.ErrClosed) {
			t.Errorf("after Close: %v", err)
		}
	})
}

func TestStreamOutlastsAChangeOfKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, old, fresh := site.New(t), secure.NewKey().Text(), secure.NewKey().Text()
		path := keyFile(t, []byte(old))
		alice, bob := s.Node("alice", djinn.KeyFile(path)), s.Node("bob", djinn.KeyFile(path))
		invitation := must(Invite(t.Context(), alice.Client))
		acceptAndEcho(t.Context(), invitation)
		conn := must(Dial(t.Context(), bob.Client, invitation.Ticket()))
		defer conn.Close()
		for _, keys := range []string{old + "\n" + fresh, fresh + "\n" + old, fresh} {
			err := os.WriteFile(path, []byte(keys), 0o600)
			for _, node := range []*djinn.Node{alice, bob} {
				err = errors.Join(err, secure.From(node.Context(t.Context())).Reload())
			}
			if err != nil {
				t.Fatal(err)
			}
			echoes(t, conn, "still here")
		}
	})
}
