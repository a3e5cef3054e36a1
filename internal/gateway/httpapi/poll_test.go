package httpapi_test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/wake"
)

var eventIDs, eventNames = regexp.MustCompile(`(?m)^id: (\S+)$`), regexp.MustCompile(`(?m)^event: (\S+)$`)

// poll returns the events after a cursor, and the next cursor.
func (c *client) poll(line, cursor string) (events, next string) {
	c.t.Helper()
	events = c.do(line, "", "Prefer", "respond-async, wait=0", "Last-Event-ID", cursor).is(http.StatusOK).body
	ids := eventIDs.FindAllStringSubmatch(events, -1)
	return events, ids[len(ids)-1][1]
}

func TestPollsMissNothingAndRepeatNothing(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		const line = "GET /v1/subjects/door"
		_, cursor := r.poll(line, "")
		// The second message is too large for the server to send twice.
		for _, text := range []string{"first", strings.Repeat("x", 1<<20-20), "last"} {
			r.do("POST /v1/subjects/door", fmt.Sprintf(`{"text":%q}`, text)).is(http.StatusNoContent)
			time.Sleep(50 * time.Second)
			var events string
			events, cursor = r.poll(line, cursor)
			if strings.Count(events, "event: ") != 1 || !strings.Contains(events, text) {
				t.Fatalf("want only the message %.10q, got %.300s", text, events)
			}
		}
		if events, _ := r.poll(line, cursor); strings.Contains(events, "event: ") {
			t.Errorf("nothing happened, but the poll gave %s", events)
		}
		time.Sleep(2 * time.Minute)
		if events, _ := r.poll(line, cursor); !strings.Contains(events, "event: reset") {
			t.Errorf("a reader who stayed away is not told so: %s", events)
		}
	})
}

func TestAPollEndsThoughEventsKeepComing(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		const line, messages = "GET /v1/subjects/tick", 200
		_, cursor := r.poll(line, "")
		var publishing sync.WaitGroup
		defer publishing.Wait()
		publishing.Go(func() {
			for range messages {
				time.Sleep(5 * time.Millisecond)
				r.do("POST /v1/subjects/tick", "{}")
			}
		})
		polls := 0
		for heard := 0; heard < messages; polls++ {
			var events string
			events, cursor = r.poll(line, cursor)
			heard += strings.Count(events, "event: message")
		}
		if polls < 4 {
			t.Errorf("a second of messages took %d polls", polls)
		}
	})
}

func TestACallCanBePolled(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		id, stopped := r.lamp("desk")
		methods := "POST /v1/services/" + id + "/methods/"
		ask := func(line, body string) (events, next string) {
			t.Helper()
			events = r.do(line, body, "Prefer", "wait=0", "Accept", "text/event-stream").is(http.StatusOK).body
			ids := eventIDs.FindAllStringSubmatch(events, -1)
			return events, "/v1/calls/" + ids[len(ids)-1][1]
		}
		want := func(events string, names ...string) {
			t.Helper()
			got := collect.Map(eventNames.FindAllStringSubmatch(events, -1), func(match []string) string { return match[1] })
			if !slices.Equal(got, names) {
				t.Fatalf("got %s, want the events %q", events, names)
			}
		}
		r.do(methods+"On", `{"level":80}`, "Prefer", "wait=0").equals(`{"level":80}`)
		events, _ := ask(methods+"On", `{"level":80}`)
		want(events, "result", "end")
		events, _ = ask(methods+"Off", "")
		want(events, "problem")

		events, warming := ask(methods+"Warm?timeout=2m", "")
		_, tooSlow := ask(methods+"Warm", "")
		want(events)
		time.Sleep(40 * time.Second)
		events, _ = ask("GET "+tooSlow, "")
		want(events, "problem")
		events, warming = ask("GET "+warming, "")
		want(events)
		time.Sleep(40 * time.Second)
		events, _ = ask("GET "+warming, "")
		want(events, "result", "end")
		r.do("GET "+warming, "").is(http.StatusGone, "has ended")

		events, glowing := ask(methods+"Glow?stream", "")
		want(events, "result")
		time.Sleep(time.Second)
		if wake.IsClosed(stopped) {
			t.Error("the end of a poll stopped the method")
		}
		r.do("DELETE "+glowing, "").is(http.StatusNoContent)
		time.Sleep(time.Second)
		if !wake.IsClosed(stopped) {
			t.Error("the method was not stopped")
		}
		r.do("GET "+glowing, "").is(http.StatusGone)

		id, stopped = r.lamp("floor")
		ask("POST /v1/services/"+id+"/methods/Glow?stream", "")
		time.Sleep(61 * time.Second)
		if !wake.IsClosed(stopped) {
			t.Error("a method that nobody asks after runs on")
		}
	})
}
