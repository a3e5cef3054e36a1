package httpapi_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/gateway/httpapi"
	"github.com/djinn/djinn/server"
)

const token = "djinn_0123456789abcdef"

func tokenFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "http.token")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// onLAN opens the server to other machines.
func onLAN(t *testing.T) func(*server.Config) {
	path := tokenFile(t, token)
	return func(config *server.Config) { config.HTTP.Listen, config.HTTP.TokenFile = ":7161", path }
}

func TestForeignHostsAreRefused(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		for _, host := range []string{"localhost:7161", "LOCALHOST.", "[::1]:7161", "127.0.0.1:9000", "Djinn.example.org:443"} {
			r.do("GET /v1/services", "", "Host", host).is(200)
		}
		for _, host := range []string{"evil.example", "localhost.evil.example:7161", "127.0.0.1.evil.example", "203.0.113.9:7161", "hub"} {
			for _, line := range []string{"GET /", "GET /v1/services", "GET /metrics"} {
				r.do(line, "", "Host", host).is(403, "--http-host")
			}
		}
	}, func(config *server.Config) { config.HTTP.Hosts = []string{"djinn.example.org"} })
}

func TestForeignOriginsAreRefused(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		for _, origin := range []string{"http://evil.example", "null", "http://127.0.0.1:8080", "http://djinn.example.org:8080"} {
			r.do("POST /v1/services", printer, "Origin", origin).is(403, "Origin")
		}
		r.do("GET /v1/watch", "", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "image").is(403)
		r.do("GET /v1/services?type=printer", "").equals("[]")

		r.do("GET /", "", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document").is(200)
		r.do("POST /v1/services", printer, "Origin", r.base).is(200)
		r.do("POST /v1/services", printer, "Origin", "https://djinn.example.org", "Sec-Fetch-Site", "same-origin").is(200)
	}, func(config *server.Config) { config.HTTP.Hosts = []string{"djinn.example.org"} })
}

func TestEveryRouteWithDataNeedsTheToken(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		laptop := newClient(t, r.site, "laptop", "http://hub:7161")
		var open []string
		for _, route := range httpapi.Routes() {
			line := regexp.MustCompile(`{\w+}`).ReplaceAllString(strings.TrimSuffix(route.Pattern, "{$}"), "app.js")
			if route.Public {
				open = append(open, laptop.do(line, "").is(200).line)
				continue
			}
			r.do(line, "").is(401, "Bearer")
			if got := laptop.do(line, "", "Authorization", "Bearer "+token+"x").is(401); got.header.Get("WWW-Authenticate") == "" {
				t.Errorf("%s: no WWW-Authenticate", line)
			}
		}
		if got := strings.Join(open, ", "); got != "GET /, GET /assets/app.js, GET /healthz, GET /readyz, GET /v1/openapi.json" {
			t.Errorf("open to all: %s", got)
		}
		laptop.do("GET /v1/services", "", "Authorization", "bearer "+token).is(200)
		laptop.do("GET /healthz", "", "Host", r.site.Host("hub").Addr().String()).is(200)
	}, onLAN(t))
}

func TestAddressesSuitTheCallersMachine(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		at := func(name, addr string) string {
			return `{"types":["web"],"name":"` + name + `","endpoints":[{"protocol":"http","addr":"` + addr + `"}]}`
		}
		r.headers = []string{"Authorization", "Bearer " + token}
		laptop := newClient(t, r.site, "laptop", "http://hub:7161", r.headers...)
		laptop.do("POST /v1/services", at("far", ":80")).is(200, r.site.Host("laptop").Addr().String()+":80")
		r.do("POST /v1/services", at("near", ":81")).is(200, r.site.Host("hub").Addr().String()+":81")

		laptop.do("POST /v1/services", at("astray", "127.0.0.1:82")).is(400, "write :82")
		r.do("POST /v1/services", at("private", "127.0.0.1:83")).is(200)
		r.do("GET /v1/services?where=name=private", "").is(200, "127.0.0.1:83")
		laptop.do("GET /v1/services?where=name=private", "").is(200, `"endpoints":[]`)
		laptop.do("GET /v1/sd/prometheus?where=name=private", "").equals("[]")
		laptop.events("GET /v1/watch?where=name=private", "", "").expect("added", `"endpoints":[]`)
	}, onLAN(t))
}

func TestTokenFiles(t *testing.T) {
	const second = "djinn_fedcba9876543210"
	for name, text := range map[string]string{
		"plain":   token + "\n" + second + "\n",
		"windows": "\ufeff# für Prometheus\r\n\r\n  " + token + " \r\n" + second,
		"utf-16":  "\xff\xfe" + strings.Join(strings.Split(token+"\r\n"+second, ""), "\x00") + "\x00",
	} {
		t.Run(name, func(t *testing.T) {
			path := tokenFile(t, text)
			testRig(t, func(t *testing.T, r *rig) {
				r.do("GET /v1/server", "", "Authorization", "Bearer "+token).is(200)
				r.do("GET /v1/server", "", "Authorization", "Bearer "+second).is(200)
				r.do("GET /v1/server", "", "Authorization", "Bearer ").is(401)
			}, func(config *server.Config) { config.HTTP.TokenFile = path })
		})
	}
	for text, says := range map[string]string{
		"# none\n":                     "holds no token",
		token + "\nshort\n":            "http.token:2",
		"token = " + token:             "one word",
		strings.Repeat("x", 64<<10+10): "file size limit",
	} {
		_, err := httpapi.TokensFor("", tokenFile(t, text))
		if err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), token) {
			t.Errorf("%.30q: %v", text, err)
		}
	}
}

func TestOnlyTheLoopbackGoesWithoutAToken(t *testing.T) {
	for addr, allowed := range map[string]bool{
		"": true, "127.0.0.1:0": true, "[::1]:80": true, "localhost:80": true,
		":7161": false, "0.0.0.0:80": false, "[::]:80": false, "10.0.0.5:80": false, "hub:80": false,
	} {
		if _, err := httpapi.TokensFor(addr, ""); (err == nil) != allowed {
			t.Errorf("%q: %v", addr, err)
		}
	}
}
