package httpapi_test

import (
	"testing"
	"time"
)

const box = "/v1/mailboxes/door"

func TestMailboxes(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.do("POST "+box+"/messages", job(1)).is(404, `"code":"mailbox.none"`)
		r.do("PUT "+box+"?capacity=2&lease=100s", "").is(204)
		r.do("POST "+box+"/messages", jobs(1, 2)).is(204)
		r.do("POST "+box+"/messages", job(3)).is(422)
		r.do("GET /v1/mailboxes", "").is(200, `"name":"door","messages":2`, `"remaining":100,`, `"remaining_seconds":100`)

		abandoned := r.do("POST "+box+"/claims?lease=5s", "").is(200, job(1)).member("lease", "id")
		time.Sleep(6 * time.Second)
		r.do("POST "+box+"/claims/"+abandoned+"/ack", "").is(410)
		r.do("DELETE /v1/leases/"+r.do("POST "+box+"/claims", "").is(200, job(1), `"attempt":2`).member("lease", "id"), "").is(204)
		for frame := range 2 {
			lease := r.do("POST "+box+"/claims?wait=1s", "").is(200, job(frame+1)).member("lease", "id")
			r.do("POST "+box+"/claims/"+lease+"/ack", "").is(204)
		}
		r.do("POST "+box+"/claims?wait=1m", "").is(404, `"code":"no-match"`)

		r.do("PUT "+box, "").is(204)
		time.Sleep(2 * time.Minute)
		r.do("GET "+box, "").is(200, `"messages":0`)
		r.do("DELETE "+box, "").is(204)
		r.do("GET "+box, "").is(404)
	})
}

func TestMailboxSubscriptions(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.do("PUT "+box, "").is(204)
		r.do("PUT "+box+"/subscriptions/jobs", `{"space":"render","type":"Job","where":["frame>1"]}`).is(200, `"active":true`)
		r.do("PUT "+box+"/subscriptions/lamps", `{"type":"lamp"}`).is(200, `"active":true`)
		r.do("PUT "+box+"/subscriptions/bad", `{"space":"render","where":["frame"]}`).is(400, "frame")
		r.do("PUT "+box+"/subscriptions/bad", `{"space":"render","events":"ring"}`).is(400, "not both")
		r.do("PUT "+box+"/subscriptions/bell", `{"type":"bell","events":"ring","filter":{"loud":true}}`).is(200, "ring", `"active":false`)

		r.do("POST "+render+"/tuples", jobs(1, 2)).is(204)
		r.do("POST "+box+"/claims?wait=5s&lease=1m", "").is(200, job(2), `"subscription":"jobs"`)
		r.register("lamp", "desk", "")
		r.do("POST "+box+"/claims?wait=5s&lease=1m", "").is(200, "desk", `"subscription":"lamps"`)
		r.do("DELETE "+box+"/subscriptions/jobs", "").is(204)
		r.do("DELETE "+box+"/subscriptions/jobs", "").is(404)
	})
}
