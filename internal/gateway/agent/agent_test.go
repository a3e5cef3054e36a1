package agent_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/gateway/agent"
	"github.com/djinn/djinn/internal/gateway/api"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// A program is the other end of an agent, beside a server and a peer in Go.
type program struct {
	t      *testing.T
	peer   *djinn.Node
	stdin  io.WriteCloser
	lines  chan string
	served chan error
	values map[string]string
}

func testProgram(t *testing.T, test func(t *testing.T, p *program)) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		s.Server("hub")
		in, stdin := io.Pipe()
		stdout, out := io.Pipe()
		p := &program{t, s.Node("peer"), stdin, make(chan string, 1000), make(chan error, 1), map[string]string{}}
		node := s.Node("bench")
		go func() {
			p.served <- agent.Serve(t.Context(), node, in, out)
			in.Close()
			out.Close()
		}()
		go func() {
			for lines := bufio.NewScanner(stdout); lines.Scan(); {
				p.lines <- lines.Text()
			}
		}()
		test(t, p)
	})
}

var variable = regexp.MustCompile(`\\?\$([A-Z]+)`)

func (p *program) write(line string) {
	line = variable.ReplaceAllStringFunc(line, func(name string) string { return p.values[name[1:]] })
	fmt.Fprintln(p.stdin, line)
}

// send writes a request, or with no ID a notification.
func (p *program) send(id int, method, params string) {
	p.write(strings.Replace(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s}}`, id, method, params), `"id":0,`, "", 1))
}

// expect reads a line for each pattern, in any order. Patterns are written as on the reference page.
func (p *program) expect(patterns ...string) {
	p.t.Helper()
	for len(patterns) > 0 {
		select {
		case line := <-p.lines:
			i := slices.IndexFunc(patterns, func(pattern string) bool { return p.matches(pattern, line) })
			if i < 0 {
				p.t.Fatalf("got %s\nwant one of %s", line, patterns)
			}
			patterns = slices.Delete(patterns, i, i+1)
		case <-time.After(time.Minute):
			p.t.Fatalf("nothing came for %s", patterns)
		}
	}
}

func (p *program) matches(pattern, line string) bool {
	pattern = strings.ReplaceAll(regexp.QuoteMeta(pattern), "…", ".*")
	expression := regexp.MustCompile("^" + variable.ReplaceAllString(pattern, `(?P<$1>[^"]+)`) + "$")
	match := expression.FindStringSubmatch(line)
	for i, value := range match {
		p.values[expression.SubexpNames()[i]] = value
	}
	return match != nil
}

func (p *program) expectSilence() {
	p.t.Helper()
	time.Sleep(time.Minute)
	if len(p.lines) > 0 {
		p.t.Fatalf("got %s, want nothing", <-p.lines)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func page(t *testing.T) string {
	text, err := os.ReadFile("../../../docs/reference/agent.md")
	must(t, err)
	return string(text)
}

func TestThePagesExamplesRun(t *testing.T) {
	testProgram(t, func(t *testing.T, p *program) {
		var expected []string
		for _, line := range regexp.MustCompile(`(?m)^(-->|<--) (.*)$`).FindAllStringSubmatch(page(t), -1) {
			if line[1] == "<--" {
				expected = append(expected, line[2])
				continue
			}
			p.expect(expected...)
			p.write(line[2])
			expected = nil
		}
		if p.expect(expected...); p.values["OVEN"] == "" {
			t.Error("the examples were not found")
		}
		p.expectSilence()
	})
}

func TestThePageListsWhatHTTPLacks(t *testing.T) {
	text := page(t)
	for _, op := range api.Operations {
		var rows []string
		if op.Route == "" {
			params := strings.NewReplacer("...", "", "BODY", "body", " ", "`, `").Replace(op.Params)
			rows = append(rows, fmt.Sprintf("\\| `%s` \\| `%s` \\|", op.Name, params))
		}
		for param := range strings.FieldsSeq(op.SessionParams) {
			rows = append(rows, fmt.Sprintf("\\| `%s` \\|[^|]*`%s`", param, op.Name))
		}
		for _, row := range rows {
			if !regexp.MustCompile(row).MatchString(text) {
				t.Errorf("the page has no row like %s", row)
			}
		}
	}
}

func TestMistakesAreAnsweredAndTheSessionGoesOn(t *testing.T) {
	testProgram(t, func(t *testing.T, p *program) {
		p.send(9, "takeTuple", `"space":"s","wait":"forever"`)
		const v = `{"jsonrpc":"2.0",`
		for line, want := range map[string]string{
			`{"jsonrpc`:                                                               `…"id":null,"error":{"code":-32700…`,
			v + "\"id\":1,\"method\":\"\xff\"}":                                       `…-32700…UTF-8…`,
			`[` + v + `"id":1,"method":"listSpaces"}]`:                                `…-32600…one object…`,
			`{"id":1,"method":"listSpaces"}`:                                          `…"id":1,…-32600…`,
			v + `"id":{},"method":"listSpaces"}`:                                      `…"id":null,…-32600…`,
			v + `"method":"listSpaces"}`:                                              `…needs an ID…`,
			v + `"id":9,"method":"listSpaces"}`:                                       `…in progress…`,
			v + `"id":"a","method":"fly"}`:                                            `…"id":"a",…-32601…"no-route"…`,
			v + `"id":1,"method":"takeTuple"}`:                                        `…-32602…needs the parameter space…`,
			v + `"id":1,"method":"listSpaces","params":{"body":1}}`:                   `…-32602…no body…`,
			v + `"id":1,"method":"takeTuple","params":{"space":"s","typ":"Job"}}`:     `…-32602…unknown parameter…`,
			v + `"id":1,"method":"takeTuple","params":{"space":"s","where":[null]}}`:  `…-32602…must be text…`,
			v + `"id":1,"method":"takeTuple","params":{"space":"s","wait":5}}`:        `…such as 30s…"invalid"…`,
			v + `"id":1,"method":"emitEvent","params":{"id":"x","events":"door"}}`:    `…"no-match"…`,
			v + `"id":1,"method":"commitTransaction","params":{"transaction":"odd"}}`: `…"invalid"…`,
			v + `"method":"credit","params":{"id":9,"events":-1}}`:                    `…-32602…`,
			"\ufeff" + v + `"id":1,"method":"listMailboxes"}` + "\r\n":                `…"id":1,"result":[]}`,
		} {
			p.write(line)
			p.expect(want)
		}
		p.write(strings.Repeat("x", 17<<20))
		if err := <-p.served; !errors.Is(err, remote.ErrLimit) {
			t.Errorf("a line that is too long ended it with %v", err)
		}
	})
}

func TestAStreamWaitsForCreditAndHoldsUpNothingElse(t *testing.T) {
	testProgram(t, func(t *testing.T, p *program) {
		must(t, p.peer.Space("s").Write(t.Context(), slices.Repeat([]tuple.Tuple{tuple.Must("Job", nil)}, 40)...))
		p.send(1, "scanTuples", `"space":"s"`)
		p.expect(slices.Repeat([]string{`…"event"…`}, 32)...)
		p.expectSilence()
		p.send(2, "countTuples", `"space":"s"`)
		p.expect(`…{"count":40}}`)
		p.send(0, "credit", `"id":1,"events":9`)
		p.expect(append(slices.Repeat([]string{`…"Job"…`}, 9), `…"id":1,"result":null}`)...)
	})
}

const oven = `"body":{"types":["oven"],"methods":[{"name":"heat","arg":"{celsius: float}","doc":"Heats."},{"name":"log","stream":true}]}`

func TestClosingStdinGivesEverythingBackAtOnce(t *testing.T) {
	testProgram(t, func(t *testing.T, p *program) {
		ctx, jobs := t.Context(), p.peer.Space("s")
		must(t, jobs.Write(ctx, tuple.Must("Job", nil), tuple.Must("Cancelled", nil)))
		p.send(1, "offerService", oven)
		p.send(2, "acquireLock", `"lock":"scope"`)
		p.send(3, "claimTuple", `"space":"s","type":"Job"`)
		p.send(4, "claimTuple", `"space":"s","type":"Cancelled"`)
		p.send(5, "beginTransaction", "")
		p.expect(slices.Repeat([]string{`…"open"…`}, 5)...)
		p.expectSilence() // Leases are renewed meanwhile.

		began := time.Now()
		p.send(0, "cancel", `"id":4`)
		p.stdin.Close()
		must(t, <-p.served)
		_, err := p.peer.Store().TryLock(ctx, "scope")
		must(t, err)
		for name, attempt := range map[string]int{"Job": 2, "Cancelled": 1} {
			if claim, err := jobs.TryClaim(ctx, tuple.Type(name)); err != nil || claim.Attempt != attempt {
				t.Errorf("%s came back as %+v, %v; want attempt %d", name, claim, err, attempt)
			}
		}
		items, _ := p.peer.Lookup(ctx, lookup.Type("oven"))
		open, _ := p.peer.Transactions().List(ctx)
		if took := time.Since(began); len(items)+len(open) > 0 || took > time.Second {
			t.Errorf("after %v there are still %v and %v", took, items, open)
		}
	})
}

func TestCallsToTheProgram(t *testing.T) {
	testProgram(t, func(t *testing.T, p *program) {
		ctx, target := t.Context(), p.peer.Service(lookup.Type("oven"))
		p.send(1, "offerService", oven)
		p.expect(`…"open"…`)
		methods, err := remote.ListMethods(ctx, target)
		if want := (remote.MethodInfo{Name: "heat", Arg: "{celsius: float}", Doc: "Heats."}); err != nil || methods[0] != want {
			t.Errorf("it lists %v, %v", methods, err)
		}

		go func() {
			for range remote.Stream[int](ctx, target, "log", nil) {
				break
			}
		}()
		p.expect(`…"id":1,"method":"call"…`)
		p.send(0, "event", `"id":1,"data":5`)
		p.expect(`…"cancel","params":{"id":1}}`)

		failure := make(chan error)
		call := func() {
			_, err := remote.Call[int](ctx, target, "heat", nil)
			failure <- err
		}
		go call()
		p.expect(`…"id":2,"method":"call"…`)
		p.send(0, "event", `"id":2,"data":5`)
		p.expect(`…"cancel","params":{"id":2}}`)
		if err := <-failure; err == nil || !strings.Contains(err.Error(), "no credit") {
			t.Errorf("an event with no credit gave %v", err)
		}

		go call()
		p.expect(`…"id":3,"method":"call"…`)
		p.stdin.Close()
		if err := <-failure; !errors.Is(err, remote.ErrOutcomeUnknown) {
			t.Errorf("a call that was never answered gave %v", err)
		}
	})
}
