package httpapi_test

import (
	"testing"
	"time"
)

func TestAQueueExplainsItself(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		fail := func(query string) {
			lease := r.do("POST "+render+"/claims?attempts=2&as=ann", "").is(200).member("lease", "id")
			r.do("GET "+render+"/claims?type=Job", "").is(200, job(1), `"worker":"ann"`, `"since":"2000-`)
			r.do("POST "+render+"/claims/"+lease+"/fail?backoff=-1s", "").is(400, "backoff")
			r.do("POST "+render+"/claims/"+lease+"/fail"+query, `{"error":"no licence"}`).is(204)
		}
		r.do("POST "+render+"/tuples?delay=soon", job(1)).is(400, "delay")
		r.do("POST "+render+"/tuples?delay=1m", job(1)).is(204)
		r.do("GET /v1/spaces", "").is(200, `"tuples":0`, `"delayed":1`)
		r.do("GET "+render+"/delayed", "").is(200, job(1), `"due":"2000-`)
		time.Sleep(61 * time.Second)
		fail("")
		r.do("POST "+render+"/claims", "").is(404)
		r.do("GET "+render+"/delayed", "").is(200, `"attempts":1`)
		time.Sleep(2 * time.Second)
		fail("?backoff=1h")
		r.do("GET "+render+"/failures", "").is(200, job(1), `"failure":{"attempts":2,"error":"no licence","worker":"ann","time":"2000-`)
		r.do("POST "+render+"/retry?where=frame=2", "").equals(`{"count":0}`)
		r.do("POST "+render+"/retry", "").equals(`{"count":1}`)
		r.do("GET "+render+"/failures", "").equals("[]")
		r.do("GET "+render+"/tuples", "").equals(jobs(1))
	})
}

func TestRegistersAreListedAndWatched(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.do("GET "+render+"/registers", "").equals("[]")
		r.do("PUT "+render+"/registers/a", "1").is(204)
		changes := r.events("GET "+render+"/changes?name=a&name=b", "", "")
		defer changes.close()
		changes.expect("value", `"name":"a","value":1`)
		changes.expect("value", `"name":"b","value":null,"version":0`)
		changes.expect("synced")
		r.do("GET "+render+"/registers", "").is(200, `"name":"a","value":1`)
		r.do("DELETE "+render+"/registers/a?version=1", "").is(409)
		r.do("DELETE "+render+"/registers/a", "").is(204)
		changes.expect("value", `"name":"a","value":null,"version":0`)
		r.do("GET "+render+"/changes?name=", "").is(400, "name")
	})
}
