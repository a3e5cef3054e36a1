package remote_test

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/remote"
)

func TestMismatchedKeysAreDeniedWithAReason(t *testing.T) {
	a, b := secure.FromKey(secure.NewKey()), secure.FromKey(secure.NewKey())
	for reason, s := range map[string]setup{
		"needs a key":              {server: a},
		"never falls back to open": {client: a},
		"wrong key":                {server: a, client: b},
	} {
		run(t, s, func(r *rig) {
			_, err := remote.Dial(r.ctx, serverAddr)
			r.fails(err, remote.ErrDenied, reason)
		})
	}
}

func TestKeyHidesCalls(t *testing.T) {
	key := secure.FromKey(secure.NewKey())
	for _, s := range []setup{{}, {server: key, client: key}} {
		run(t, s, func(r *rig) {
			tap := r.net.Tap(nil)
			r.echoes(r.dial())
			seen := false
			for _, packet := range tap.Packets() {
				seen = seen || bytes.Contains(packet.Data, []byte("Echo"))
			}
			if open := s.server == nil; seen != open {
				r.Errorf("open: %v, but readable: %v", open, seen)
			}
		})
	}
}

func TestRotationCutsOffOnlyWhoeverLacksTheNewKey(t *testing.T) {
	old, fresh := secure.NewKey(), secure.NewKey()
	path := filepath.Join(t.TempDir(), "key")
	list := func(keys ...string) {
		if err := os.WriteFile(path, []byte(strings.Join(keys, "\n")), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	load := func() *secure.Credentials {
		c, err := secure.Load(secure.Files{Key: path}, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	list(old.Text())
	s, leftBehind := setup{server: load(), client: load()}, secure.FromKey(old)
	run(t, s, func(r *rig) {
		member := r.dial()
		outsider, err := remote.Dial(secure.With(r.ctx, leftBehind), serverAddr)
		r.ok(err)
		defer outsider.Close()
		for _, step := range [][]string{{old.Text(), fresh.Text()}, {fresh.Text(), old.Text()}, {fresh.Text()}} {
			r.echoes(outsider)
			list(step...)
			for _, c := range []*secure.Credentials{s.server, s.client} {
				r.ok(c.Reload())
				time.Sleep(2 * time.Second)
				r.echoes(member)
				r.echoes(r.dial())
			}
		}
		r.fails(outsider.Err(), remote.ErrDenied, "wrong key")
	})
}
