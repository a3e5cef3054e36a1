package channel_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/channel"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/server"
)

func file(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// A keyring gives the key file of each host.
type keyring func(host string) string

func sharedKey(t *testing.T) keyring {
	path := file(t, secure.NewKey().Text())
	return func(string) string { return path }
}

func siteCA(t *testing.T) keyring {
	authority, err := secure.NewAuthority("site", time.Now(), time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	return func(host string) string {
		pem, err := authority.Issue(secure.Identity{Name: host, Server: host == "server"}, time.Now(), time.Hour)
		if err != nil {
			t.Fatal(err)
		}
		return file(t, string(pem))
	}
}

func TestOnlyAnOpenGroupsMessagesCanBeReadOnTheWire(t *testing.T) {
	open := func(*testing.T) keyring { return func(string) string { return "" } }
	for name, newKeys := range map[string]func(*testing.T) keyring{"open": open, "shared key": sharedKey, "site CA": siteCA} {
		for _, kind := range []channel.Kind{channel.Reliable, channel.Datagram} {
			t.Run(name+"/"+string(kind), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s, keys := site.New(t), newKeys(t)
					s.Server("server", func(c *server.Config) { c.Security.KeyFile = keys("server") })
					in, out := listen(t, s.Node("b", djinn.KeyFile(keys("b"))), kind), dial(t, s.Node("a", djinn.KeyFile(keys("a"))))
					tap := s.Tap(func(p memnet.Packet) bool { return p.Stream == (kind == channel.Reliable) })
					send(t, out, 123456789, 123456790)
					expect(t, in, 123456789, 123456790)
					readable := slices.ContainsFunc(tap.Packets(), func(p memnet.Packet) bool { return bytes.Contains(p.Data, []byte("123456789")) })
					if readable != (name == "open") {
						t.Errorf("readable: %v", readable)
					}
				})
			})
		}
	}
}

func TestACLDecidesWhoMaySend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, keys := site.New(t), siteCA(t)
		acl := file(t, "* register,lookup,call djinn.channel*\na write orders\n")
		s.Server("server", func(c *server.Config) { c.Security = server.SecurityConfig{KeyFile: keys("server"), ACLFile: acl} })
		in := listen(t, s.Node("b", djinn.KeyFile(keys("b")), djinn.ACLFile(acl)), channel.Reliable)
		send(t, dial(t, s.Node("a", djinn.KeyFile(keys("a")))), 0, 1)
		expect(t, in, 0, 1)
		if _, err := channel.Dial(within(t, time.Minute), s.Node("c", djinn.KeyFile(keys("c"))).Client, "orders"); !errors.Is(err, remote.ErrDenied) {
			t.Errorf("got %v", err)
		}
	})
}
