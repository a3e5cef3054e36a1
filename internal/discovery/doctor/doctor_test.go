package doctor_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/discovery/doctor"
	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/server"
)

func TestDiagnoses(t *testing.T) {
	keyFile := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(keyFile, []byte(secure.NewKey().Text()), 0o600); err != nil {
		t.Fatal(err)
	}
	hub := func(s *site.Site) { s.Server("hub") }
	keyedHub := func(s *site.Site) { s.Server("hub", func(c *server.Config) { c.Security.KeyFile = keyFile }) }
	inLab := func(c *server.Config) { c.Groups = []string{"lab"} }
	misdirected := func(c *server.Config) { c.Advertise = "10.1.9.9:7000" }
	none, located := discovery.ErrNoRegistrar, []string{"hub"}
	for name, c := range map[string]struct {
		arrange func(*site.Site)
		config  discovery.Config
		keyed   bool
		kind    error
		want    string
	}{
		"all is well": {
			arrange: func(s *site.Site) {
				hub(s)
				s.Server("other", inLab)
				s.Host("desk").Attach("tun0", nil, "10.8.0.2/24")
			},
			want: `ok interface eth0: used.*note interface tun0: not used: it is a tunnel.*other machines are heard.*` +
				`ok registrar hub .*answers at 10\S+:7160, for group "public".*note registrar other .*"lab".*ok verdict`,
		},
		"no server, but a neighbour": {
			arrange: func(s *site.Site) {
				neighbour := s.Context("neighbour")
				time.AfterFunc(1500*time.Millisecond, func() { _, _ = doctor.Examine(neighbour, discovery.Config{}, time.Millisecond) })
			},
			kind: none, want: "multicast works, so start one with `djinn serve`",
		},
		"the LAN drops multicast": {
			arrange: func(s *site.Site) { s.SetFaults(memnet.Faults{NoMulticast: true}); hub(s) },
			kind:    none, want: `no other machine is heard.*drops multicast.*--locator`,
		},
		"a locator": {arrange: hub, config: discovery.Config{Locators: located}, want: `multicast : off.*ok registrar hub:7160`},
		"no cable": {
			arrange: func(s *site.Site) { hub(s); s.Host("desk").Unplug() },
			kind:    none, want: `eth0: not used: it has no carrier.*warning interface : only the loopback.*connect this machine`,
		},
		"a misspelt interface": {arrange: hub, config: discovery.Config{Interfaces: []string{"eht0"}}, kind: none, want: `fault interface : none is in use -> give --iface`},
		"a locator beyond the loopback": {
			arrange: hub, config: discovery.Config{Interfaces: []string{"lo"}, Locators: located}, kind: none, want: `fault registrar .*allows only the loopback`,
		},
		"another group":     {arrange: func(s *site.Site) { s.Server("hub", inLab) }, kind: none, want: `fault registrar hub .*is in group "lab".* -> .*--group`},
		"a locator's group": {arrange: hub, config: discovery.Config{Locators: located, Groups: []string{"lab"}}, kind: none, want: `fault registrar .*is in group "public"`},
		"a closed port":     {arrange: hub, config: discovery.Config{Locators: []string{"hub:7"}}, kind: none, want: `refuses connections.* -> .*port 7,`},
		"an unknown name":   {arrange: hub, config: discovery.Config{Locators: []string{"hbu"}}, kind: none, want: `spelling`},
		"a silent address":  {arrange: func(s *site.Site) { s.Server("hub", misdirected) }, kind: none, want: `no answer at 10.1.9.9:7000.*TCP port 7000.*--advertise`},
		"another program's port": {
			arrange: func(s *site.Site) { s.Server("hub", func(c *server.Config) { c.DNS.Listen = ":53" }) },
			config:  discovery.Config{Locators: []string{"hub:53"}}, kind: none, want: `port connects, but no registrar answers.* -> check that port 53`,
		},
		"a stranger beside a faulty server": {
			arrange: func(s *site.Site) { keyedHub(s); s.Server("other", inLab) },
			kind:    fault.ErrDenied, want: `fault registrar hub .*note registrar other `,
		},
		"one of two is lost": {arrange: func(s *site.Site) { hub(s); s.Server("lost", misdirected) }, want: `fault verdict : a registrar is in reach, but`},
		"no key":             {arrange: keyedHub, kind: fault.ErrDenied, want: `keys do not match.*needs a key.* -> .*--key-file`},
		"the wrong key":      {arrange: keyedHub, keyed: true, kind: fault.ErrDenied, want: `keys do not match.*wrong key`},
		"an open server":     {arrange: hub, keyed: true, kind: fault.ErrDenied, want: `keys do not match.*the peer has no key`},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := site.New(t)
				ctx := s.Context("desk")
				if c.arrange(s); c.keyed {
					ctx = secure.With(ctx, secure.FromKey(secure.NewKey()))
				}
				report, err := doctor.Examine(ctx, c.config, 2*time.Second)
				if err != nil {
					t.Fatal(err)
				}
				var text strings.Builder
				faulty := false
				for _, f := range report.Findings {
					fmt.Fprintf(&text, "%s %s %s: %s -> %s\n", f.Level, f.Check, f.Subject, f.Detail, f.Remedy)
					faulty = faulty || f.Level == doctor.Fault
					if f.Level == doctor.Fault && f.Remedy == "" {
						t.Errorf("no remedy for %+v", f)
					}
				}
				if !regexp.MustCompile("(?s)"+c.want).MatchString(text.String()) || faulty != (report.Err != nil) ||
					c.kind != nil && !errors.Is(report.Err, c.kind) || c.kind == nil && errors.Is(report.Err, none) {
					t.Errorf("%serror: %v\nwant %s and %v", &text, report.Err, c.want, c.kind)
				}
			})
		})
	}
}
