//go:build unix

package main

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

const nginxTemplate = `daemon off; pid nginx.pid; error_log stderr;
events {}
http {
	access_log off;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	upstream web {
	{{- range ipaddrs "web"}}
		server {{.}};
	{{- else}}
		server 127.0.0.1:65535 down;
	{{- end}}
	}
	server {
		listen {{env "FRONT"}};
		location / { proxy_pass http://web; }
		location /motd { return 200 {{value "site" "motd" "none" | nginx}}; }
	{{- range $i, $item := find "web"}}
		# {{.Name | line}}
		location /name/{{$i}} { return 200 {{.Name | nginx}}; }
	{{- end}}
	}
}`

func (sh *shell) read(name string) string {
	text, _ := os.ReadFile(sh.path(name))
	return string(text)
}

func TestRenderKeepsNginxCurrent(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	front := listener.Addr().String()
	sh := newShell(t).with("FRONT=" + front)
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	serves := func(path, want string) {
		t.Helper()
		proc.Eventually(t, fmt.Sprintf("%q at %s", want, path), func() bool {
			response, err := client.Get("http://" + front + path)
			if err != nil {
				return false
			}
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			return string(body) == want || response.Status == want
		})
	}
	backend := func(name, answer string) *proc.Process {
		web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, answer) }))
		t.Cleanup(web.Close)
		holder := sh.start("register", "web", "--name", name, "--advertise", web.Listener.Addr().String(), "--no-peers")
		holder.Stdout.Await("^web")
		return holder
	}
	server := sh.serve("--memory")
	first := backend("a", "first")
	var unusable []*proc.Process // Each would make nginx refuse the file.
	for i, addr := range []string{"[fe80::1%lo]:80", "[a:b]:80"} {
		unusable = append(unusable, sh.start("register", "web", "--name", fmt.Sprint("z", i), "--advertise", addr, "--no-peers"))
		unusable[i].Stdout.Await("^web")
	}
	sh.write("nginx.tmpl", "\ufeff"+strings.ReplaceAll(nginxTemplate, "\n", "\r\n"))
	sh.run("render", "nginx.tmpl", "nginx.conf", "--once")
	path, _ := exec.LookPath("nginx")
	nginx := []string{cmp.Or(path, "/usr/sbin/nginx"), "-p", sh.dir, "-c", "nginx.conf", "-e", "stderr"}
	listener.Close()
	defer proc.Start(t, proc.Command(nginx[0], nginx[1:]...)).Stop()
	serves("/", "first")
	for _, holder := range unusable {
		holder.Stop()
	}
	sh.run("render", "nginx.tmpl", "nginx.conf", "--once")

	reload := append([]string{"sh", "-c", `echo reloading; exec "$@" -s reload`, "sh"}, nginx...)
	renderer := sh.start(append([]string{"render", "nginx.tmpl", "nginx.conf", "--debounce", "20ms", "--"}, reload...)...)
	second := backend("b\"; } $host\nlocation /taken { return 200 '\\", "second")
	serves("/", "second")
	serves("/name/1", "b\"; } %24host%0Alocation /taken { return 200 '\\")
	sh.run("value", "set", "site", "motd", `"hello; all"`)
	serves("/motd", "hello; all")

	// The holders are stopped, so the new server has neither the items nor the value.
	before := sh.read("nginx.conf")
	first.Signal(syscall.SIGSTOP)
	second.Signal(syscall.SIGSTOP)
	server.Stop()
	sh.serve("--memory")
	renderer.Stderr.Await("came back with no values")
	if after := sh.read("nginx.conf"); after != before || strings.Count(renderer.Stdout.String(), "reloading") != 2 {
		t.Errorf("after %q the file is\n%s", renderer.Stdout, after)
	}
	first.Signal(syscall.SIGCONT)
	second.Signal(syscall.SIGCONT)
	proc.Eventually(t, "both holders' return", func() bool { return strings.Count(sh.run("find", "web", "--addr", "--wait", "20s"), "\n") == 2 })

	first.Stop()
	second.Stop()
	serves("/", "502 Bad Gateway")
	if status := renderer.Stop(); status != statusDone {
		t.Errorf("status %d", status)
	}
}

func TestRenderOnceAndFindFormat(t *testing.T) {
	sh := newShell(t)
	sh.write("t", `{{range find "web"}}{{.Name}} {{end}}`)
	sh.write("out", "earlier")
	sh.fails(statusUnreachable, "nobody has answered", "render", "t", "out", "--once", "--timeout", "200ms")
	sh.write("serverless", "earlier")
	sh.prints("changed", "render", "t", "serverless", "--once", "--allow-empty", "--", "echo", "changed")
	sh.serve("--memory")
	waiting := sh.start("render", "t", "out", "--once", "--", "sh", "-c", "cat out; exit 7")
	sh.prints("", "render", "t", "-")
	sh.run("register", "web", "--detach", "--name", "a\x1b", "--advertise", "10.0.0.1:80", "ppm:=3")
	if sh.ended(waiting, 7, ""); waiting.Stdout.String() != "a\x1b \n" {
		t.Errorf("the command saw %q", waiting.Stdout)
	}
	sh.prints("again", "render", "t", "out", "--once", "--", "echo", "again")
	sh.prints("", "render", "t", "out", "--once", "--", "echo", "changed")
	sh.fails(statusFailed, "sleep was ended", "render", "t", "new", "--once", "--cmd-timeout", "10ms", "--", "sleep", "60")
	sh.fails(statusUsage, "is the template", "render", "t", "./t")

	sh.prints(`a\\x1b\t10.0.0.1 80 3`, "find", "web", "--format", `{{.Name}}\t{{.Host}} {{.Port}} {{.Attr "ppm"}}`)
	sh.prints(strings.TrimSpace(regexp.QuoteMeta(sh.run("find", "web", "--json"))), "find", "web", "--format", "{{json .}}")
	sh.fails(statusUsage, `<.ppm>.*an item has .*\.Attr "ppm"`, "find", "web", "--format", "{{.ppm}}")
	sh.fails(statusUsage, "has no action", "find", "web", "--format", "json")
}

func TestFormatOfWhatIsGone(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	sh.run("register", "web", "--detach", "--name", "a", "ppm=3")
	sh.fails(statusUsage, "cannot go with --json", "find", "--format", "{{.Name}}", "--json")
	sh.with("DJINN_JSON=true").prints("a", "find", "--format", "{{.Name}}")
	sh.run("deregister", "web", "a")
	sh.prints(`a 3 20\d\d-\d\d-\d\d \d\d:\d\d:\d\d \d{10} cancelled deregistered by .*`,
		"find", "--gone", "--format", `{{.Name}} {{.Attr "ppm"}} {{.Gone}} {{.Gone.Unix}} {{.Reason}} {{.Detail}}`)
	sh.prints(`\{"time":.*"event":"removed".*\}`, "find", "--gone", "--format", "{{json .}}")
	sh.fails(statusUsage, "that is gone has .Gone", "find", "--gone", "--format", "{{.When}}")
	sh.fails(statusUsage, "cannot go with --json", "--json", "find", "--gone", "--format", "{{.Name}}")
}

func TestRenderKeepsWhatTheACLHides(t *testing.T) {
	sh := newShell(t)
	sh.run("ca", "new", "-o", "site.ca")
	sh.run("ca", "issue", "hub", "--server", "--ca", "site.ca", "-o", "hub.key")
	sh.run("ca", "issue", "alice", "--ca", "site.ca", "-o", "alice.key")
	hub, alice := sh.with("DJINN_KEY_FILE=hub.key"), sh.with("DJINN_KEY_FILE=alice.key")
	sh.write("site.acl", "alice lookup web db\n")
	server := hub.serve("--memory", "--acl-file", "site.acl")
	holds := func(want string) {
		t.Helper()
		proc.Eventually(t, want, func() bool { return sh.read("out") == want+"\n" })
	}
	hub.run("register", "web", "--detach", "--name", "w", "zone=a")
	hub.run("register", "db", "--detach", "--name", "d1", "zone=a")
	sh.write("t", `{{range find "web"}}{{.Name}}{{end}},{{range find "zone=a"}} {{.Name}}{{end}}`)
	renderer := alice.start("render", "t", "out", "--debounce", "10ms")
	holds("w, d1 w")

	sh.write("site.acl", "alice lookup db\n")
	server.Signal(syscall.SIGHUP)
	renderer.Stderr.Await("no longer allows looking up web")
	hub.run("register", "db", "--detach", "--name", "d2", "zone=a")
	holds("w, d1 d2 w")
	alice.fails(statusDenied, "may hide the matches of web", "render", "t", "out", "--once", "--allow-empty")
	alice.fails(statusDenied, "may hide the matches of web", "render", "t", "-")

	hub.run("deregister", "web", "w")
	sh.write("site.acl", "alice lookup web db\n")
	server.Signal(syscall.SIGHUP)
	holds(", d1 d2")
}
