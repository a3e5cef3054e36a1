//go:build unix

package main

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAnHTTPSCheckTrustsWhatItIsTold(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	web.Config.ErrorLog = log.New(io.Discard, "", 0)
	web.StartTLS()
	defer web.Close()
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}))
	sh.write("web.pem", "\ufeff"+strings.ReplaceAll(certificate, "\n", "\r\n"))
	sh.write("notes.txt", "no certificate")
	sh.write("services.toml", fmt.Sprintf(`
[[service]]
type = "web"
name = "file-ca"
check = %[1]q
check-ca = "web.pem"
[[service]]
type = "web"
name = "file-insecure"
check = %[1]q
check-insecure = true
`, web.URL))

	sh.start("register", "web", "--name", "ca", "--check", web.URL, "--check-ca", sh.path("web.pem")).Stdout.Await("ca")
	sh.start("register", "web", "--name", "insecure", "--check", web.URL, "--check-insecure").Stdout.Await("insecure")
	file := sh.start("register", "--file", sh.path("services.toml"))
	file.Stdout.Await("file-")
	file.Stdout.Await("file-")
	sh.start("register", "web", "--name", "wary", "--check", web.URL).Stderr.Await("fails its check.*certificate.*--check-ca")

	sh.fails(2, "notes.txt holds no PEM certificate", "register", "web", "--check", web.URL, "--check-ca", sh.path("notes.txt"))
	sh.write("no.toml", "[[service]]\ntype = 'web'\ncheck-insecure = 'no'\n")
	sh.fails(2, `no.toml:3: check-insecure: "no" is neither true nor false`, "config", "check", sh.path("no.toml"))
	sh.fails(2, "missing.pem", "register", "web", "--check", web.URL, "--check-ca", sh.path("missing.pem"))
	sh.fails(2, "https://", "register", "web", "--port", "1", "--check", "tcp", "--check-insecure")
	sh.fails(2, "cannot go with", "register", "web", "--check", web.URL, "--check-insecure", "--check-ca", sh.path("web.pem"))
}
