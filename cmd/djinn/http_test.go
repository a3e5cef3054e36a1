//go:build unix

package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

func TestTokenNew(t *testing.T) {
	sh := newShell(t)
	if first, second := sh.run("token", "new"), sh.run("token", "new"); first == second || len(first) < 26 {
		t.Errorf("made %q and %q", first, second)
	}
	sh.prints("", "token", "new", "-o", "http.token")
	if info, err := os.Stat(sh.path("http.token")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file: %v, %v", info, err)
	}
	sh.fails(2, "exists", "token", "new", "-o", "http.token")
}

func TestHTTPFlagsAreCheckedBeforeAnythingStarts(t *testing.T) {
	sh := newShell(t)
	sh.with("DJINN_HTTP=:7161").fails(2, "needs a token.*djinn token new", "config", "check")
	sh.fails(2, `HOST:PORT, :PORT or "off"`, "serve", "--http", "7161")
	sh.fails(2, "not a host name", "serve", "--http-host", "https://example.org/")
	sh.fails(2, "missing.token", "serve", "--http", "127.0.0.1:0", "--http-token-file", "missing.token")
	sh.fails(2, "go together", "serve", "--http", "127.0.0.1:0", "--http-tls-cert", "cert.pem")
}

func TestHTTPSWithAToken(t *testing.T) {
	sh := newShell(t)
	// The standard library's test server lends its certificate, and a client that trusts it.
	lender := httptest.NewUnstartedServer(nil)
	lender.EnableHTTP2 = true
	lender.StartTLS()
	defer lender.Close()
	writeKeyPair(sh, lender.TLS.Certificates[0])
	token := strings.TrimSpace(sh.run("token", "new"))
	sh.write("http.token", token)

	server := sh.start("serve", "--memory", "--http", "127.0.0.1:0", "--http-token-file", "http.token", "--http-tls-cert", "cert.pem", "--http-tls-key", "key.pem")
	url := server.Stderr.Await(`url=(https://\S+)`)[1]
	for authorization, want := range map[string]int{"": http.StatusUnauthorized, "Bearer " + token: http.StatusOK} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url+"v1/watch", nil)
		request.Header.Set("Authorization", authorization)
		response, err := lender.Client().Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if response.StatusCode != want || response.ProtoMajor != 2 {
			t.Errorf("with %q: %s %s", authorization, response.Proto, response.Status)
		}
	}
	if status := server.Stop(); status != 0 || strings.Contains(server.Stderr.String(), token) {
		t.Errorf("status %d after:\n%s", status, server.Stderr)
	}
}

func writeKeyPair(sh *shell, certificate tls.Certificate) {
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	if err != nil {
		sh.t.Fatal(err)
	}
	sh.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})))
	sh.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}
