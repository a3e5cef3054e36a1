//go:build lab

package dashboard_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/server"
)

var everywhere = flag.Bool("everywhere", false, "run every part in both browsers")

var parts = []struct {
	name string
	test func(*testing.T, *lab.Lab, *page)
	// only names one browser, for a part that mostly waits for servers.
	only string
}{
	{"services", testServices, ""}, {"filter", testFilter, ""}, {"calls", testCalls, ""}, {"hostile", testHostileNames, ""},
	{"many", testTenThousand, ""}, {"timeline", testTimeline, ""}, {"spaces", testSpaces, ""}, {"queue", testQueue, ""},
	{"subjects", testSubjects, ""}, {"channels", testChannels, ""}, {"outage", testOutage, ""}, {"tabs", testManyTabs, ""},
	{"mailboxes", testMailboxes, ""},
	{"status", testStatus, "chromium"}, {"locks", testLocks, "chromium"}, {"bonjour", testBonjour, "chromium"},
	{"empty", testEmpty, "firefox"}, {"values", testValues, "firefox"}, {"token", testToken, "firefox"},
}

// TestLabDashboard drives the page as a user would. Its parts share a tab, as a browser is slow to start.
func TestLabDashboard(t *testing.T) {
	for name, start := range map[string]func(*testing.T, *lab.Host) *browser{"chromium": startChromium, "firefox": startFirefox} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			for _, host := range []string{"hub", "bench", "rack-1", "rack-2"} {
				l.Host(host)
			}
			shared := start(t, l.Host("hub")).newTab(t)
			for _, part := range parts {
				if part.only != "" && part.only != name && !*everywhere {
					continue
				}
				t.Run(part.name, func(t *testing.T) {
					p := &page{t, shared.browser, shared.context}
					defer p.open("about:blank")
					p.desktop()
					part.test(t, l, p)
				})
			}
		})
	}
}

func testEmpty(t *testing.T, l *lab.Lab, p *page) {
	startGroup(t, l)
	p.open(home)
	p.see("#link", "Live")
	for key, command := range map[string]string{"1": "djinn register printer", "3": "djinn space write", "4": "djinn pub", "5": "examples/election", "7": "djinn reserve", "8": "djinn mailbox create"} {
		p.press(key)
		p.see(".empty", command, "--group lab")
		p.capture("empty-" + key)
	}

	const background = `getComputedStyle(document.body).backgroundColor`
	light := evaluate[string](p, background)
	p.click("#theme")
	p.await(background+" !== %s", light)
	p.click("#theme")
	p.await(background+" === %s", light)
}

func testToken(t *testing.T, l *lab.Lab, p *page) {
	const token = "djinn_0123456789abcdef"
	path := filepath.Join(t.TempDir(), "http.token")
	if err := os.WriteFile(path, []byte(token), 0o600); err != nil {
		t.Fatal(err)
	}
	g := startGroup(t, l, func(config *server.Config) { config.HTTP.Listen, config.HTTP.TokenFile = ":7161", path })
	g.register(item("lamp", "desk", ""))
	// At this address the page is no secure context, as on a real LAN.
	p.open(fmt.Sprintf("http://%s:7161/", l.Host("hub").Addr()))
	p.see("h1", "needs a token")
	p.press("wrong" + enter)
	p.see(".problem", "not one of this server's")
	p.capture("token")
	p.press(token + enter)
	p.names("desk")
}

func testBonjour(t *testing.T, l *lab.Lab, p *page) {
	startGroup(t, l, func(config *server.Config) { config.Bridge.Import = []string{"_ipp._tcp"} })
	p.open(home)
	p.see(".empty", "No services yet")
	office := l.Host("office")
	office.Avahi()
	printer := office.Start("avahi-publish", "-s", "Büro LaserJet", "_ipp._tcp", "631", "Color=T")
	p.see(".row", "Büro LaserJet", "_ipp._tcp", "Color=T")
	printer.Stop()
	p.see(".empty", "No services yet")
}
