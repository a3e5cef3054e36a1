//go:build promises

package promises

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestHTTP(t *testing.T) {
	eachRelease(t, func(t *testing.T, release proc.Release) {
		old, current := onBoth(t, release, func(s *site) {
			s.requestServer()
			s.requestServices()
			s.requestSpaces()
			s.requestMailboxes()
			s.requestSubjects()
			s.requestMetrics()
			// As an answer, the description has its routes, parameters and schemas compared too.
			s.request("GET /v1/openapi.json", "", `"paths"`)
		})
		comparison{free: varying}.checkAnswers(t, old, current)
		for route := range unusedRoutes(old[len(old)-1].text, old) {
			t.Errorf("this test does not request %s", route)
		}
	})
}

// unusedRoutes returns the routes of an OpenAPI description that gave none of the answers.
func unusedRoutes(description string, answers []answer) map[string]bool {
	unused, mux := map[string]bool{}, http.NewServeMux()
	for path, methods := range values(description)[0].(map[string]any)["paths"].(map[string]any) {
		for method := range methods.(map[string]any) {
			route := strings.ToUpper(method) + " " + path
			unused[route] = true
			mux.Handle(route, http.NotFoundHandler())
		}
	}
	for _, a := range answers {
		if method, path, _ := strings.Cut(a.question, " "); strings.HasPrefix(path, "/") {
			_, route := mux.Handler(httptest.NewRequest(method, path, nil))
			delete(unused, route)
		}
	}
	return unused
}

// follow opens a stream of events, and returns a function that waits for the next of a name.
func (s *site) follow(line string) func(event string) string {
	_, stream := s.open(line, "")
	s.t.Cleanup(func() { stream.Close() })
	lines := bufio.NewScanner(stream)
	return func(event string) string {
		s.t.Helper()
		for found := false; lines.Scan(); {
			found = found || lines.Text() == "event: "+event
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok && found {
				return s.record(line, data)
			}
		}
		s.t.Fatalf("%s: no event %s: %v", line, event, lines.Err())
		return ""
	}
}

func (s *site) requestServer() {
	page := s.request("GET /", "", "assets/")
	s.request("GET /"+regexp.MustCompile(`assets/[\w.-]+`).FindString(page), "")
	s.request("GET /healthz", "", `"ok"`)
	s.request("GET /v1/registrars", "", s.addr)
	s.request("GET /v1/nothing", "", `"status":404`)
}

// requestMetrics records each metric's name and type as a JSON field, so that they are compared.
func (s *site) requestMetrics() {
	var fields []string
	for _, metric := range regexp.MustCompile(`# TYPE (djinn_\w+) (\w+)`).FindAllStringSubmatch(s.request("GET /metrics", ""), -1) {
		fields = append(fields, fmt.Sprintf("%q:%q", metric[1], metric[2]))
	}
	s.record("GET /metrics", "{"+strings.Join(fields, ",")+"}", "djinn_")
}

const printer = `{"types":["printer"],"name":"hp","endpoints":[{"protocol":"http","addr":"127.0.0.1:631"}],` +
	`"attributes":[{"type":"Attr","fields":{"ppm":30}}]}`

func (s *site) requestServices() {
	next := s.follow("GET /v1/watch?type=printer")
	next("synced")
	id := field(s.t, s.request("POST /v1/services?lease=1h", printer), "id")
	next("added")
	s.request("PUT /v1/services/"+id+"?lease=1h", strings.Replace(printer, "30", "40", 1))
	next("changed")
	s.request("GET /v1/services?type=printer&where=ppm=40&limit=1&wait=20s", "", `"hp"`)
	s.request("GET /v1/services/"+id, "", `"hp"`)
	s.request("GET /v1/leases?service="+id, "", id)
	s.request("GET /v1/browse/types", "", "printer")
	s.request("GET /v1/browse/attributes?type=printer", "", "Attr")
	s.request("GET /v1/browse/values?field=Attr.ppm", "", "40")
	s.request("GET /v1/sd/prometheus?type=printer", "", "631")
	s.request("DELETE /v1/services/"+id, "")
	next("removed")

	lamp := "/v1/services/" + field(s.t, s.run("find lamp"), "id")
	s.request("GET "+lamp+"/methods", "", `"On"`)
	s.request("POST "+lamp+"/methods/On", `{"level":80}`, `"level":80`)
	s.request("POST /v1/call/State?type=lamp", "{}", `"level":80`)
	s.startDevice("thermostat")
	s.follow("POST /v1/call/Readings?type=thermostat&stream=true")("result")
}

func job(n int) string { return fmt.Sprintf(`{"type":"Job","fields":{"n":%d}}`, n) }

// lease makes a request that grants a lease, and returns the lease's ID.
func (s *site) lease(line string, wanted ...string) string {
	s.t.Helper()
	return field(s.t, s.request(line, "", wanted...), "lease.id")
}

func (s *site) requestSpaces() {
	const jobs = "/v1/spaces/jobs"
	next := s.follow("GET " + jobs + "/watch?type=Job")
	s.request("POST "+jobs+"/tuples", job(1))
	next("written")
	s.request("POST "+jobs+"/tuples?lease=1h", "["+job(2)+","+job(3)+"]")
	s.request("GET "+jobs+"/tuples?type=Job&limit=2", "", job(2))
	s.request("GET "+jobs+"/count?where=n=2", "", "1")
	s.request("GET "+jobs+"/read", "", job(1))
	s.request("POST "+jobs+"/take", "", job(1))
	s.request("POST "+jobs+"/claims/"+s.lease("POST "+jobs+"/claims?lease=1h&attempts=5")+"/fail", "")
	claim := s.lease("POST "+jobs+"/claims?lease=1h", `"attempt":2`)
	s.request("GET /v1/spaces", "", `"jobs"`)
	s.request("POST "+jobs+"/claims/"+claim+"/ack", job(4))
	s.request("POST /v1/transactions", `[{"op":"take","space":"jobs","type":"Job"},{"op":"write","space":"done","tuple":`+job(5)+`}]`, job(3))
	s.request("GET /v1/transactions", "")
	s.request("PUT "+jobs+"/registers/mode?version=0", `"fast"`)
	s.request("PUT "+jobs+"/registers/mode?version=0", `"slow"`, `"status":409`)
	s.request("GET "+jobs+"/registers/mode", "", `"fast"`)
	s.request("DELETE "+jobs+"/registers/mode", "")
	s.request("DELETE "+jobs, "")

	lock := s.lease("POST /v1/locks/oven?lease=1h&as=baker")
	s.request("POST /v1/locks/oven", "", `"status":409`)
	s.request("GET /v1/locks/oven", "", `"baker"`)
	s.request("PUT /v1/leases/"+lock+"?lease=30m", "")
	s.request("DELETE /v1/leases/"+lock, "")
	s.request("GET /v1/cluster", "", `"leader"`)
	s.request("GET /v1/server", "", s.group)
}

func (s *site) requestMailboxes() {
	const door = "/v1/mailboxes/door"
	s.request("PUT "+door+"?lease=1h&capacity=50", "")
	s.request("PUT "+door+"/subscriptions/copies", `{"space":"bell","type":"Job","where":["n>0"]}`)
	s.request("POST /v1/spaces/bell/tuples", job(1))
	s.request("POST "+door+"/messages", job(2))
	claim := s.lease("POST "+door+"/claims?lease=1h", job(1))
	s.request("GET "+door, "", `"copies"`)
	s.request("GET /v1/mailboxes", "", `"door"`)
	s.request("POST "+door+"/claims/"+claim+"/ack", "")
	s.request("DELETE "+door+"/subscriptions/copies", "")
	s.request("DELETE "+door, "")
}

func (s *site) requestSubjects() {
	next := s.follow("GET /v1/subjects/sensor.*")
	s.request("POST /v1/subjects/sensor.hall?reply=answers", `{"c":21.5}`)
	next("message")
	s.request("POST /v1/subjects", `[{"subject":"sensor.hall","fields":{"c":22}}]`)
	next("message")
	s.request("GET /v1/subjects", "", "{")

	const ask = "/v1/subjects/sensor.read/request"
	asker := proc.Start(s.t, proc.Command("curl", "-sS", "--noproxy", "*", "-d", "{}", s.url+ask))
	s.request("POST /v1/subjects/"+field(s.t, next("message"), "reply"), `{"c":19}`)
	asker.Wait()
	s.record("POST "+ask, asker.Stdout.String(), `"c":19`)
}
