//go:build lab

package httpapi_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

// blocks returns the fenced blocks of one language in a page of the docs.
func blocks(t *testing.T, page, language string) (found []string) {
	text, err := os.ReadFile(filepath.Join("../../../docs", page))
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("%s has no %s block", page, language)
	}
	return found
}

// TestLabDocs types each page's commands into one shell, and expects the output that
// the page shows, in which … stands for any text.
func TestLabDocs(t *testing.T) {
	binary := proc.Build(t, "cmd/djinn")
	host := lab.New(t).Host("hub")
	host.Start(binary, "serve").Stderr.Await("url=http://127.0.0.1:7161/")
	for _, page := range []string{"reference/http.md", "guides/prometheus.md"} {
		script, output := "set -e -o pipefail\nPATH=$1:$PATH\ncd\n", ""
		for line := range strings.Lines(strings.Join(blocks(t, page, "console"), "")) {
			if strings.HasPrefix(line, "$ ") || strings.HasPrefix(line, "> ") {
				script += line[2:]
			} else {
				output += line
			}
		}
		got := host.Run("bash", "-c", script, "bash", filepath.Dir(binary))
		if !regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(output), "…", ".*") + "$").MatchString(got) {
			t.Errorf("%s shows\n%sbut its commands print\n%s", page, output, got)
		}
	}
}

// TestLabPrometheusScrapesThePythonDevice runs the example on one machine, and
// Prometheus, set up as the docs say, on the server's.
func TestLabPrometheusScrapesThePythonDevice(t *testing.T) {
	t.Parallel()
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	hub, kitchen, path := l.Host("hub"), l.Host("kitchen"), tokenFile(t, token+"\n")
	server := hub.Start(binary, "serve", "--http", ":7161", "--http-token-file", path)
	server.Stderr.Await("serving HTTP")

	authorization := "authorization: {type: Bearer, credentials_file: " + path + "}\n"
	config := strings.NewReplacer(
		"refresh_interval: 15s\n", "refresh_interval: 1s\n        "+authorization,
		"job_name: djinn\n", "job_name: djinn\n    "+authorization,
		"15s", "1s",
	).Replace(blocks(t, "guides/prometheus.md", "yaml")[0])
	configFile := filepath.Join(hub.Dir(), "prometheus.yml")
	if err := os.WriteFile(configFile, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}

	startDevice := func(args ...string) *proc.Process {
		python := kitchen.Command("python3", "-I", "-S", "../../../examples/python/thermometer.py", "--server", "http://"+hub.Addr().String()+":7161")
		python.Args, python.Env = append(python.Args, args...), append(python.Env, "DJINN_HTTP_TOKEN="+token)
		return proc.Start(t, python)
	}
	for flag, complaint := range map[string]string{"--group": "not in other", "--iface": "no interface", "--grou": "unrecognized"} {
		if refused := startDevice(flag, "other"); refused.Wait() == 0 || !strings.Contains(refused.Stderr.String(), complaint) {
			t.Errorf("%s other: %s", flag, refused.Stderr)
		}
	}
	device := startDevice("--lease", "4s", "--group", "public", "--iface", "lan0")
	id := device.Stdout.Await(`registered as (\S+)`)[1]
	hub.Start("prometheus", "--config.file", configFile, "--storage.tsdb.path", filepath.Join(hub.Dir(), "data"), "--web.listen-address", "127.0.0.1:9090").
		Stderr.Await("ready to receive web requests")

	if got := kitchen.Run(binary, "find", "thermometer", "--addr", "--timeout", "20s"); !strings.HasPrefix(got, kitchen.Addr().String()+":") {
		t.Errorf("found at %s", got)
	}
	if got := hub.Run(binary, "sub", "sensor.*.temp", "--count", "1", "--json"); !strings.Contains(got, `"subject":"sensor.kitchen.temp"`) {
		t.Errorf("heard %s", got)
	}
	for _, query := range []string{`temperature_celsius{job="thermometers",instance="kitchen"} > 10`, `djinn_store_available{job="djinn"} == 1`} {
		proc.Eventually(t, "Prometheus has "+query, func() bool {
			return strings.Contains(hub.Run("curl", "-s", "127.0.0.1:9090/api/v1/query", "--url-query", "query="+query), `"value"`)
		})
	}

	watch := hub.Start(binary, "watch", "thermometer", "--json")
	watch.Stdout.Await(`"added".*` + id)
	device.Kill()
	watch.Stdout.Await(`"removed".*"expired"`)

	device = startDevice("--lease", "1m")
	watch.Stdout.Await(`"added".*` + id)
	if status := device.Stop(); status != 0 {
		t.Errorf("Ctrl-C gave status %d", status)
	}
	watch.Stdout.Await(`"removed".*"cancelled"`)
}
