//go:build promises

package promises

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

func eachRelease(t *testing.T, test func(*testing.T, proc.Release)) {
	t.Parallel()
	for _, release := range proc.Releases {
		t.Run(release.String(), func(t *testing.T) { test(t, release) })
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A version builds the programs of a release, or of the tree.
type version func(t testing.TB, dir string) string

// A site is a group on the loopback, with a server and the commands that use it.
type site struct {
	t       *testing.T
	dir     string // where commands run
	group   string
	env     []string
	servers version
	clients version

	server    *proc.Process
	addr, url string
	token     string // for HTTP
	answers   []answer
}

// An answer is what a command printed or a route returned.
type answer struct{ question, text string }

func newSite(t *testing.T, servers, clients version) *site {
	s := &site{t: t, dir: t.TempDir(), group: fmt.Sprint("promises-", rand.Uint64()), servers: servers, clients: clients}
	s.env = []string{"DJINN_GROUP=" + s.group, "DJINN_STATE=" + s.path("client"), "DJINN_TIMEOUT=20s", "DJINN_JSON=true"}
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) writeFile(name, text string) {
	check(s.t, os.WriteFile(s.path(name), []byte(text), 0o600))
}

// command takes the arguments as one line, so none of them may hold a space.
func (s *site) command(v version, dir, line string) *exec.Cmd {
	cmd := proc.Command(v(s.t, dir), strings.Fields(line)...)
	cmd.Dir, cmd.Env = s.dir, append(cmd.Env, s.env...)
	return cmd
}

// serve starts the server, at the address that it had before if it had one.
func (s *site) serve(flags string) {
	s.t.Helper()
	line := fmt.Sprintf("serve --state server --http 127.0.0.1:0 --listen %s %s", cmp.Or(s.addr, "127.0.0.1:0"), flags)
	s.server = proc.Start(s.t, s.command(s.servers, "cmd/djinn", line))
	s.url = s.server.Stderr.Await(`url=(http://[^/]+)`)[1]
	s.addr = s.server.Stderr.Await(`msg=serving addr=(\S+)`)[1]
}

// startDevice starts a program of examples/office. It is of the servers'
// version, so that the clients' calls cross versions too.
func (s *site) startDevice(name string, env ...string) {
	cmd := s.command(s.servers, "examples/office/"+name, "")
	cmd.Env = append(cmd.Env, env...)
	proc.Start(s.t, cmd)
	s.run("find --wait 20s "+name, name)
}

func (s *site) start(line string) *proc.Process {
	s.t.Helper()
	return proc.Start(s.t, s.command(s.clients, "cmd/djinn", line))
}

// run runs a command, which must succeed and print each of wanted.
func (s *site) run(line string, wanted ...string) string {
	s.t.Helper()
	return s.record(line, proc.Run(s.t, s.command(s.clients, "cmd/djinn", line)), wanted...)
}

// await repeats a command until it prints wanted.
func (s *site) await(line, wanted string) {
	s.t.Helper()
	proc.Eventually(s.t, fmt.Sprintf("%q to print %s", line, wanted), func() bool {
		p := s.start(line)
		p.Wait()
		return strings.Contains(p.Stdout.String(), wanted)
	})
}

func (s *site) record(question, text string, wanted ...string) string {
	s.t.Helper()
	for _, part := range wanted {
		if !strings.Contains(text, part) {
			s.t.Fatalf("%s: no %s in the answer:\n%s", question, part, text)
		}
	}
	s.answers = append(s.answers, answer{question, text})
	return text
}

// open sends a request such as "GET /healthz".
func (s *site) open(line, body string) (status int, answer io.ReadCloser) {
	s.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	check(s.t, err)
	if s.token != "" {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	response, err := (&http.Client{Timeout: proc.Patience}).Do(request)
	check(s.t, err)
	return response.StatusCode, response.Body
}

// request sends a request, which must succeed unless wanted has the status.
func (s *site) request(line, body string, wanted ...string) string {
	s.t.Helper()
	status, answer := s.open(line, body)
	defer answer.Close()
	text, err := io.ReadAll(answer)
	check(s.t, err)
	if status >= 300 && !slices.Contains(wanted, fmt.Sprintf(`"status":%d`, status)) {
		s.t.Fatalf("%s: status %d: %s", line, status, text)
	}
	s.record(line, fmt.Sprintf(`{"HTTP status":"%s"}`, http.StatusText(status)))
	return s.record(line, string(text), wanted...)
}
