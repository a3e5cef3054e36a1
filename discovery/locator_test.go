package discovery_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/fault"
)

func TestParseLocator(t *testing.T) {
	for text, want := range map[string]string{
		"nas": "nas:7160", " NAS.example.:0080\r\n": "nas.example.:80", "DJINN://nas:1/": "nas:1", "10.0.0.5": "10.0.0.5:7160",
		"::1": "[::1]:7160", "[::1]": "[::1]:7160", "[FD00:0::5]:9": "[fd00::5]:9", "fe80::5%Eth0": "[fe80::5%Eth0]:7160",
		"djinn://[fe80::5%25eth0]:9": "[fe80::5%eth0]:9", "::ffff:10.0.0.5": "10.0.0.5:7160",
	} {
		if got, err := discovery.ParseLocator(text); got != want || err != nil {
			t.Errorf("ParseLocator(%q) = %q, %v, want %q", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "no host", ":7160": "no host", "http://nas": "scheme", "nas/x": "path", "me@nas": "user", "nas:": "port is not",
		"nas:0": "port is not", "nas:65536": "port is not", "nas:http": "port is not", "a:b:c": "colons", "[::1": "brackets",
		"two words": "neither", "10.0.0.256": "neither", "7160": "neither", "a..b": "neither",
	} {
		if _, err := discovery.ParseLocator(text); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseLocator(%q): %v, want %q", text, err, want)
		}
	}
}
