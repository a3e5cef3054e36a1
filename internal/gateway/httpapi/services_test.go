package httpapi_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/lookup"
)

const (
	printerID = "0b0e7a52-4c1d-4e0a-9d53-5a0c6f1d2e01"
	printer   = `{"types":["printer"],"name":"hp-3","endpoints":[{"protocol":"tcp","addr":"10.0.0.5:631"}],` +
		`"attributes":[{"type":"Location","fields":{"room":"201"}},{"type":"Attr","fields":{"pages":9007199254740993,"ppm":30.0}}]}`
)

func (c *client) register(serviceType, name, fields string) (id string) {
	c.t.Helper()
	body := fmt.Sprintf(`{"types":[%q],"name":%q,"attributes":[{"type":"Attr","fields":{%s}}]}`, serviceType, name, fields)
	return c.do("POST /v1/services", body).is(200).member("id")
}

func TestRegisterFindAndRemove(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		stored := `{"id":"` + printerID + `",` + printer[1:]
		r.do("PUT /v1/services/"+printerID, printer).equals(stored)
		r.do("GET /v1/services/"+printerID, "").equals(stored)
		r.do("GET /v1/services?type=printer&where=Location.room=201&where="+url.QueryEscape("ppm>=20"), "").equals("[" + stored + "]")
		r.do("GET /v1/services?type=printer&where=Location.room=202", "").equals("[]")
		r.do("PUT /v1/services/"+printerID, stored).equals(stored)

		r.do("DELETE /v1/services/"+printerID, "").is(204)
		r.do("GET /v1/services/"+printerID, "").is(404, `"code":"no-match"`)
		r.do("DELETE /v1/services/"+printerID, "").is(404)
	})
}

func TestRepeatingRenewsAndSilenceExpires(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		id := r.do("POST /v1/services?lease=30s", printer).is(200).member("id")
		for range 3 {
			time.Sleep(25 * time.Second)
			r.do("GET /v1/leases?service="+id, "").equals(`[{"service":"` + id + `","term":30,"remaining":5}]`)
			r.do("POST /v1/services?lease=30s", printer).is(200, id)
		}
		time.Sleep(31 * time.Second)
		r.do("GET /v1/services?type=printer", "").equals("[]")
		r.do("GET /v1/leases?service="+id, "").equals("[]")

		r.do("POST /v1/services", printer).is(200, id)
		time.Sleep(time.Hour)
		r.do("GET /v1/leases?service="+id, "").equals(`[{"service":"` + id + `"}]`)
	})
}

func TestRegistrationReachesEveryRegistrar(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.site.Server("spare", withHTTP)
		spare := newClient(t, r.site, "spare", r.base)
		time.Sleep(2 * time.Second)
		r.do("PUT /v1/services/"+printerID+"?lease=1m", printer).is(200)
		time.Sleep(time.Second)
		// Only a server's own registrar knows of a lease.
		spare.do("GET /v1/leases?service="+printerID, "").is(200, printerID)
		spare.do("GET /v1/registrars", "").is(200, `"host":"hub"`, `"host":"spare"`)
		spare.do("GET /v1/server", "").is(200, `"host":"spare"`, `"groups":["public"]`)
	})
}

func TestHTTPCannotReplaceTheItemOfARunningNode(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		held, err := r.site.Node("desk").Register(t.Context(), lookup.Item{Types: []string{"lamp"}, Name: "desk"})
		if err != nil {
			t.Fatal(err)
		}
		r.do("GET /v1/services?type=lamp&wait=5s", "").is(200, "desk")
		r.do("PUT /v1/services/"+held.ID().String(), printer).is(403)
		r.do("GET /v1/services/"+held.ID().String(), "").is(200, "desk")
	})
}

func TestWaitAndLimit(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		start := time.Now()
		r.do("GET /v1/services?type=lamp&wait=2m", "").equals("[]")
		if waited := time.Since(start); waited != 2*time.Minute {
			t.Errorf("waited %v", waited)
		}
		time.AfterFunc(time.Minute, func() { r.register("lamp", "a", "") })
		r.do("GET /v1/services?type=lamp&wait=1h", "").is(200, `"name":"a"`)
		synctest.Wait()

		r.register("lamp", "b", "")
		one := r.do("GET /v1/services?type=lamp&limit=1", "").is(200)
		if strings.Count(one.body, `"id"`) != 1 || one.header.Get("Djinn-Total") != "2" {
			t.Errorf("got %s of %s", one.body, one.header.Get("Djinn-Total"))
		}
	})
}

func TestBrowse(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.do("POST /v1/services", printer).is(200)
		r.register("printer", "other", `"ppm":12`)
		r.do("GET /v1/browse/types?prefix=pr", "").equals(`[{"name":"printer","items":2}]`)
		r.do("GET /v1/browse/attributes?type=printer", "").equals(`[{"name":"Attr","items":2},{"name":"Location","items":1}]`)
		r.do("GET /v1/browse/values?type=printer&field=Location.room", "").equals(`[{"name":"201","items":1}]`)
	})
}

func TestBadRequestsNameTheCause(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		put := "PUT /v1/services/" + printerID
		for _, c := range []struct {
			line, body string
			status     int
			says       string
		}{
			{"GET /v1/nothing", "", 404, "openapi.json"},
			{"GET /assets/nothing.js", "", 404, "nothing.js"},
			{"PATCH /v1/services", "", 405, "GET or POST"},
			{"GET /v1/services?typ=printer", "", 400, `\"typ\": this route takes type, where`},
			{"GET /v1/services?where=ppm", "", 400, "ppm"},
			{"GET /v1/services?where=a=%zz", "", 400, "%zz"},
			{"GET /v1/services?limit=0", "", 400, "limit"},
			{"GET /v1/services?wait=2h", "", 422, "HTTP wait"},
			{"GET /v1/watch?where=name~(", "", 400, "missing closing"},
			{"GET /v1/browse/values", "", 400, "field="},
			{"PUT /v1/services/hp-3", printer, 400, "UUID"},
			{put + "?lease=30", printer, 400, "such as 30s"},
			{put + "?lease=-1s", printer, 400, "above zero"},
			{put + "?lease=1s&lease=2s", printer, 400, "2 times"},
			{put, "", 400, "needs a JSON body"},
			{put, `{"type":"printer"}`, 400, `\"type\"`},
			{put, `{"name":"x"}`, 400, "service type"},
			{put, printer + printer, 400, "follows"},
			{put, printer[:40], 400, "EOF"},
			{put, "{\"types\":[\"a\"],\"name\":\"B\xfcro\"}", 400, "UTF-8"},
			{put, `{"id":"11111111-1111-4111-8111-111111111111","types":["a"]}`, 400, "the path has"},
			{put, `{"types":["a"],"endpoints":[{"protocol":"tcp","addr":"host"}]}`, 400, "HOST:PORT"},
			{put, `{"types":["a"],"attributes":[{"type":"A","fields":{"x":"` + strings.Repeat("x", 70_000) + `"}}]}`, 422, "item size"},
		} {
			r.do(c.line, c.body).is(c.status, c.says)
		}
		// It asks first, as curl does, since the refusal could otherwise race with its own broken write.
		r.do(put, strings.Repeat(" ", 4<<20+1), "Expect", "100-continue").is(413, "HTTP body size")
		r.do("GET /v1/services/"+printerID, "").is(404)
	})
}

func TestABodyAsEditorsSaveIt(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		want := r.do("POST /v1/services", printer).is(200).body
		r.do("POST /v1/services", "\ufeff"+strings.ReplaceAll(printer, ",", ",\r\n\t")+"\r\n\r\n").equals(want)
	})
}

func TestAnswersAreSafeOnATerminal(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		const name = `"name":"\u001b[2J\u009b\u202e"`
		r.do("POST /v1/services", `{"types":["a"],`+name+`}`).is(200, name)
	})
}

func TestWatch(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		a := r.register("lamp", "a", `"on":true`)
		watch := r.events("GET /v1/watch?type=lamp&where=on=true", "", "")
		watch.expect("added", `"event":"added"`, a, `"name":"a"`)
		watch.expect("synced")
		r.register("lamp", "a", `"on":true,"level":3`)
		watch.expect("changed", `"level":3`)
		time.Sleep(5 * time.Minute) // far past every timeout of the HTTP server
		r.register("lamp", "a", `"on":false`)
		watch.expect("removed", a, `"reason":"unmatched"`)
	})
}

func TestWatchResumesExactly(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		const line = "GET /v1/watch?type=lamp"
		r.register("lamp", "old", "")
		first := r.events(line, "", "")
		first.expect("added", "old")
		first.expect("synced")
		sent := r.register("lamp", "sent but not read", "")
		synctest.Wait()
		first.close()
		time.Sleep(time.Second)
		r.do("DELETE /v1/services/"+sent, "").is(204)
		time.Sleep(50 * time.Second)

		second := r.events(line, "", first.cursor)
		second.expect("added", "sent but not read")
		second.expect("removed", sent, "cancelled")

		// The server may not know yet that a reader's connection is dead.
		third := r.events(line, "", second.cursor)
		r.register("lamp", "new", "")
		third.expect("added", `"new"`)
	})
}

func TestWatchResetsWhenItCannotResume(t *testing.T) {
	const line = "GET /v1/watch?type=lamp"
	for name, spoil := range map[string]func(*rig, *eventReader) (line, cursor string){
		"too late": func(_ *rig, e *eventReader) (string, string) {
			time.Sleep(61 * time.Second)
			return line, e.cursor
		},
		"another query": func(_ *rig, e *eventReader) (string, string) { return line + "&where=name=old", e.cursor },
		"the future":    func(_ *rig, e *eventReader) (string, string) { return line, e.cursor + "00" },
		"nonsense":      func(*rig, *eventReader) (string, string) { return line, "17" },
		"trimmed": func(r *rig, e *eventReader) (string, string) {
			reader := r.events(line, "", e.cursor)
			for range 20 {
				id := r.register("lamp", "big", `"x":"`+strings.Repeat("x", 60_000)+`"`)
				reader.expect("added")
				r.do("DELETE /v1/services/"+id, "").is(204)
				reader.expect("removed")
			}
			return line, e.cursor
		},
	} {
		t.Run(name, func(t *testing.T) {
			testRig(t, func(t *testing.T, r *rig) {
				r.register("lamp", "old", "")
				first := r.events(line, "", "")
				first.expect("added")
				first.expect("synced")
				first.close()
				line, cursor := spoil(r, first)
				second := r.events(line, "", cursor)
				second.expect("reset")
				second.expect("added", "old")
				second.expect("synced")
			})
		})
	}
}

func TestAWatcherThatNeverReadsHarmsNobody(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.events("GET /v1/watch?type=lamp", "", "")
		reader := r.events("GET /v1/watch?type=lamp", "", "")
		reader.expect("synced")
		for i := range 40 {
			r.register("lamp", fmt.Sprint(i), `"x":"`+strings.Repeat("x", 30_000)+`"`)
			reader.expect("added")
		}
		r.do("GET /metrics", "").is(200, "\ndjinn_http_streams 2\n")
		time.Sleep(2 * time.Minute)
		r.do("GET /metrics", "").is(200, "\ndjinn_http_streams 1\n")
	})
}

func TestStreamsAreLimitedAndIdleOnesGiveWay(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		const line = "GET /v1/watch?type=lamp"
		var last *eventReader
		for range 256 {
			last = r.events(line, "", "")
		}
		r.do(line, "").is(422, "HTTP event streams limit exceeded")
		last.close()
		synctest.Wait()
		r.events(line, "", "").expect("synced")
	})
}

func TestPrometheusTargets(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.do("GET /v1/sd/prometheus?type=node", "").equals("[]")
		r.register("node", "no endpoint", "")
		r.do("PUT /v1/services/"+printerID, `{"types":["node","linux"],"name":"a\"\nb",
			"endpoints":[{"protocol":"tcp","addr":"10.0.0.5:22"},{"protocol":"https","addr":"10.0.0.5:9100"},{"protocol":"https","addr":"10.9.0.5:9100"}],
			"attributes":[{"type":"Attr","fields":{"__address__":"elsewhere:1","größe":3,"tags":["a","b"]}},{"type":"Location","fields":{"room":"201"}}]}`).is(200)
		r.do("GET /v1/sd/prometheus?type=node", "").equals(`[{"targets":["10.0.0.5:9100"],"labels":{` +
			`"__meta_djinn_attr_Location_room":"201","__meta_djinn_attr___address__":"elsewhere:1","__meta_djinn_attr_gr__e":"3",` +
			`"__meta_djinn_attr_tags":",a,b,","__meta_djinn_id":"` + printerID + `","__meta_djinn_name":"a\"\nb",` +
			`"__meta_djinn_type":"node","__meta_djinn_types":",node,linux,","__scheme__":"https"}}]`)
		r.do("GET /v1/sd/prometheus?type=node&protocol=tcp", "").is(200, `["10.0.0.5:22"]`)
	})
}

func TestMetricsCount(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.do("POST /v1/services?lease=1s", printer).is(200)
		r.do("GET /v1/services/x", "").is(400)
		time.Sleep(2 * time.Second)
		r.do("GET /metrics", "").is(200, "\ndjinn_registrars 1\n", "\ndjinn_lookup_expiries_total 1\n", "\ngo_goroutines ",
			`djinn_http_requests_total{code="400",route="GET /v1/services/{id}"} 1`)
	})
}
