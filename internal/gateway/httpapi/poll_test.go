package httpapi_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

var eventIDs = regexp.MustCompile(`(?m)^id: (\S+)$`)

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
