package httpapi_test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/server"
)

// A rig is a server with HTTP on its loopback, in memory, and a client beside it.
type rig struct {
	*client
	site   *site.Site
	server *server.Server
}

func withHTTP(config *server.Config) { config.HTTP.Enabled = true }

func testRig(t *testing.T, test func(t *testing.T, r *rig), options ...func(*server.Config)) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		srv := s.Server("hub", append([]func(*server.Config){withHTTP}, options...)...)
		test(t, &rig{newClient(t, s, "hub", "http://127.0.0.1:7161"), s, srv})
	})
}

type client struct {
	t         *testing.T
	base      string
	transport *http.Transport
	// headers go with every request, as names and values in turn.
	headers []string
}

func newClient(t *testing.T, s *site.Site, host, base string, headers ...string) *client {
	transport := &http.Transport{
		ExpectContinueTimeout: time.Second,
		// Less than the server's, or a request could go out on a connection just as the server closes it.
		IdleConnTimeout: 90 * time.Second,
		DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) {
			return network.From(s.Host(host).Context(ctx)).Dial(ctx, addr)
		},
	}
	t.Cleanup(transport.CloseIdleConnections)
	return &client{t, base, transport, headers}
}

// send makes a request such as "GET /healthz".
func (c *client) send(line, body string, headers ...string) *http.Response {
	c.t.Helper()
	method, target, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.base+target, strings.NewReader(body))
	if err != nil {
		c.t.Fatal(err)
	}
	headers = append(headers, c.headers...)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		c.t.Fatalf("%s: %v", line, err)
	}
	return response
}

type answer struct {
	t      *testing.T
	line   string
	status int
	header http.Header
	body   string
}

func (c *client) do(line, body string, headers ...string) answer {
	c.t.Helper()
	response := c.send(line, body, headers...)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		c.t.Fatalf("%s: %v", line, err)
	}
	if err := checkExchange(response.Request, body, response, string(text)); err != nil {
		c.t.Errorf("%s departs from openapi.json: %v", line, err)
	}
	return answer{c.t, line, response.StatusCode, response.Header, strings.TrimSuffix(string(text), "\n")}
}

// is checks the status, and that the body has each of the parts.
func (a answer) is(status int, parts ...string) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("%s: status %d, want %d: %s", a.line, a.status, status, a.body)
	}
	for _, part := range parts {
		if !strings.Contains(a.body, part) {
			a.t.Fatalf("%s: the body lacks %s: %s", a.line, part, a.body)
		}
	}
	return a
}

// equals checks for status 200 and exactly this body.
func (a answer) equals(body string) {
	a.t.Helper()
	if a.is(http.StatusOK).body != body {
		a.t.Fatalf("%s:\n got %s\nwant %s", a.line, a.body, body)
	}
}

// member returns the text at a path into the body.
func (a answer) member(path ...string) string {
	a.t.Helper()
	raw := json.RawMessage(a.body)
	for _, name := range path {
		var object map[string]json.RawMessage
		if err := json.Unmarshal(raw, &object); err != nil || object[name] == nil {
			a.t.Fatalf("%s: no %q in %s", a.line, name, a.body)
		}
		raw = object[name]
	}
	return strings.Trim(string(raw), `"`)
}

// An eventReader reads server-sent events as a browser does.
type eventReader struct {
	t      *testing.T
	body   io.Closer
	lines  *bufio.Reader
	cursor string
}

func (c *client) events(line, body, cursor string) *eventReader {
	c.t.Helper()
	response := c.send(line, body, "Last-Event-ID", cursor)
	c.t.Cleanup(func() { response.Body.Close() })
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body)
		c.t.Fatalf("%s: status %d: %s", line, response.StatusCode, text)
	}
	if err := checkExchange(response.Request, body, response, ""); err != nil {
		c.t.Errorf("%s departs from openapi.json: %v", line, err)
	}
	return &eventReader{c.t, response.Body, bufio.NewReader(response.Body), cursor}
}

// expect checks the next event's name, and that its data has each of the parts.
func (e *eventReader) expect(name string, parts ...string) answer {
	e.t.Helper()
	defer time.AfterFunc(10*time.Minute, e.close).Stop() // Heartbeats would go on for ever.
	got := map[string]string{}
	for {
		line, err := e.lines.ReadString('\n')
		if err != nil {
			e.t.Fatalf("waiting for %s %v: %v", name, parts, err)
		}
		if line == "\n" && got["data"] != "" {
			break
		}
		field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		if got[field] = value; field == "id" {
			e.cursor = value
		}
	}
	if got["event"] != name {
		e.t.Fatalf("got %s %s, want %s %v", got["event"], got["data"], name, parts)
	}
	return answer{t: e.t, line: name, body: got["data"]}.is(0, parts...)
}

func (e *eventReader) close() { e.body.Close() }
