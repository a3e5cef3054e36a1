package httpapi_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/djinn/djinn/tuple"
)

func TestPublishAndSubscribe(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		const line = "GET /v1/subjects/sensor.*.temp"
		first := r.events(line, "", "")
		r.do("POST /v1/subjects/sensor.a.humidity", "").is(204)
		r.do("POST /v1/subjects/sensor.a.temp?reply=answers", `{"c":21.0}`).is(204)
		first.expect("message", `"subject":"sensor.a.temp"`, `"reply":"answers"`, `"fields":{"c":21.0}`)
		r.do("GET /v1/subjects", "").is(200, `"published":2`, `"pattern":"sensor.*.temp"`)
		r.do("GET /metrics", "").is(200, "\ndjinn_bus_published_total 2\n")

		first.close()
		time.Sleep(30 * time.Second)
		r.do("POST /v1/subjects", `[{"subject":"sensor.b.temp","fields":{"c":1}},{"subject":"bad..subject"}]`).is(400, "bad..subject")
		r.do("POST /v1/subjects", `[{"subject":"sensor.b.temp","fields":{"c":2}},{"subject":"sensor.c.temp"}]`).is(204)
		second := r.events(line, "", first.cursor)
		second.expect("message", `{"c":2}`)
		second.expect("message", "sensor.c.temp")

		r.do("POST /v1/subjects/sensor.*", "").is(400)
		r.do("POST /v1/subjects/a", "[1]").is(400)
		r.do("POST /v1/subjects/a", `{"c":`).is(400)
		r.do("GET /v1/subjects/a.>.b", "").is(400)
	})
}

func TestRequestsBothWays(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.do("POST /v1/subjects/clock/request", "").is(404, "bus-no-listeners")
		goSide := r.site.Node("go").Bus()
		clock, err := goSide.Subscribe(t.Context(), "clock")
		if err != nil {
			t.Fatal(err)
		}
		adder := r.events("GET /v1/subjects/add", "", "")
		var running sync.WaitGroup
		defer running.Wait()
		running.Go(func() {
			request, err := clock.Next(t.Context())
			if err == nil {
				err = goSide.SendReply(request, tuple.Fields{"hour": 12})
			}
			sum, sumErr := goSide.Request(t.Context(), "add", nil)
			if fields, _ := sum.FieldsJSON(); err != nil || sumErr != nil || string(fields) != `{"sum":3}` {
				t.Errorf("got %s, %v, %v", fields, err, sumErr)
			}
		})
		r.do("POST /v1/subjects/clock/request", `{"zone":"UTC"}`).is(200, `"fields":{"hour":12}`)
		r.do("POST /v1/subjects/"+adder.expect("message").member("reply"), `{"sum":3}`).is(204)
		r.do("POST /v1/subjects/clock/request?timeout=1s", "").is(504)
	})
}

func TestASubscriberThatStaysAwayIsToldOfTheGap(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		const line = "GET /v1/subjects/%3E"
		first := r.events(line, "", "")
		r.do("POST /v1/subjects/a", "").is(204)
		first.expect("message")
		first.close()
		time.Sleep(2 * time.Minute)
		if stats := r.do("GET /v1/subjects", "").is(200); strings.Contains(stats.body, "pattern") {
			t.Errorf("the subscription is still there: %s", stats.body)
		}
		r.events(line, "", first.cursor).expect("reset")
	})
}
