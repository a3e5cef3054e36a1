//go:build lab

package dashboard_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/net/websocket"

	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

const (
	driverAddr   = "127.0.0.1:9222"
	driverOrigin = "http://" + driverAddr
	// On a busy machine a browser takes minutes to start.
	patience = 5 * time.Minute
)

type object = map[string]any

// A browser is driven by WebDriver BiDi. It runs on a lab host, which has no route
// to anything but the lab, and is also told to ask for nothing of its own.
type browser struct {
	socket  *websocket.Conn
	replies *json.Decoder // A long message may come in several frames.
	lastID  int
}

// startChromium starts the build that has no browser around its pages, which costs far less.
func startChromium(t *testing.T, host *lab.Host) *browser {
	driver := host.Start("chromedriver", "--port=9222", "--allowed-origins="+driverOrigin)
	return connect(t, host, driver, object{"goog:chromeOptions": object{"binary": "/usr/bin/chromium-headless-shell", "browserStartupTimeout": patience.Milliseconds(), "args": []string{
		"--disable-gpu", "--no-sandbox", // The lab runs as root.
		"--user-data-dir=" + filepath.Join(host.Dir(), "chromium"),
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE " + host.Addr().String(),
	}}})
}

const firefoxPreferences = `
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("services.settings.server", "data:,#remote-settings-dummy/v1");
user_pref("app.normandy.enabled", false);
user_pref("app.shield.optoutstudies.enabled", false);
user_pref("nimbus.rollouts.enabled", false);
user_pref("app.update.disabledForTesting", true);
user_pref("extensions.update.enabled", false);
user_pref("media.gmp-manager.updateEnabled", false);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("datareporting.healthreport.uploadEnabled", false);
user_pref("dom.min_background_timeout_value", 1000);
user_pref("dom.min_background_timeout_value_without_budget_throttling", 1000);
user_pref("dom.timeout.enable_budget_timer_throttling", true);
user_pref("dom.ipc.processPrelaunch.enabled", false);
user_pref("browser.newtabpage.enabled", false);
user_pref("browser.newtab.preload", false);
user_pref("fission.autostart", false);
user_pref("dom.ipc.processCount", 1);
`

func startFirefox(t *testing.T, host *lab.Host) *browser {
	profile := filepath.Join(host.Dir(), "firefox")
	err := os.Mkdir(profile, 0o700)
	if err == nil {
		err = os.WriteFile(filepath.Join(profile, "user.js"), []byte(firefoxPreferences), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	// Without the variable, Firefox keeps its own address for remote settings.
	driver := host.Start("env", "MOZ_REMOTE_SETTINGS_DEVTOOLS=1", "firefox-esr", "--headless", "--no-remote", "--profile", profile,
		"--remote-debugging-port", "9222", "--remote-allow-origins", driverOrigin)
	return connect(t, host, driver, object{})
}

func connect(t *testing.T, host *lab.Host, driver *proc.Process, capabilities object) *browser {
	b := &browser{}
	config := must(websocket.NewConfig("ws://"+driverAddr+"/session", driverOrigin))
	for deadline := time.Now().Add(patience); b.socket == nil; time.Sleep(50 * time.Millisecond) {
		select {
		case <-driver.Done():
			t.Fatalf("%s has ended", driver)
		default:
		}
		err := host.Do(func() error {
			conn, err := net.Dial("tcp", driverAddr)
			if err != nil {
				return err
			}
			if b.socket, err = websocket.NewClient(config, conn); err != nil {
				conn.Close()
			}
			return err
		})
		if err != nil && time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
	t.Cleanup(func() { b.socket.Close() })
	b.replies = json.NewDecoder(b.socket)
	b.call(t, "session.new", object{"capabilities": object{"alwaysMatch": capabilities}}, nil)
	b.call(t, "session.subscribe", object{"events": []string{"log.entryAdded"}}, nil)
	return b
}

// call runs a command, and decodes its result unless that is nil. Whatever a page has logged fails the test.
func (b *browser) call(t *testing.T, method string, params object, result any) {
	t.Helper()
	b.lastID++
	err := cmp.Or(b.socket.SetDeadline(time.Now().Add(patience)),
		websocket.JSON.Send(b.socket, object{"id": b.lastID, "method": method, "params": params}))
	for err == nil {
		var reply struct {
			ID             int
			Error, Message string
			Result         json.RawMessage
			Params         struct{ Text string }
		}
		switch err = b.replies.Decode(&reply); {
		case err != nil:
		case reply.Error != "":
			err = fmt.Errorf("%s: %s", reply.Error, reply.Message)
		case reply.ID != b.lastID:
			t.Errorf("the page logged: %s", reply.Params.Text)
		case result == nil:
			return
		default:
			if err = json.Unmarshal(reply.Result, result); err == nil {
				return
			}
		}
	}
	t.Fatalf("%s: %v", method, err)
}
