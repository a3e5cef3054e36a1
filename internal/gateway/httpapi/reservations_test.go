package httpapi_test

import (
	"regexp"
	"testing"
	"time"

	"github.com/djinn/djinn/server"
)

func TestReservations(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.do("POST /v1/reservations", "").is(400, "say what to reserve")
		r.do("POST /v1/reservations", "[{}]").is(400, "for each device")
		r.do("POST /v1/reservations?type=scope", "").is(404, "nothing matches scope")
		for _, item := range []string{`"scope"],"name":"s1"`, `"scope"],"name":"s2"`, `"psu"],"name":"p1"`} {
			r.do("POST /v1/services", `{"types":[`+item+`}`)
		}
		both := r.do("POST /v1/reservations?type=scope&as=ci", `[{"type":"psu"}]`).is(200, `"s1"`, `"p1"`, `"term":10`)
		r.do("GET /v1/locks?prefix=device:", "").is(200, `"state":"held","name":"ci","host":"hub"`, `"device_name":"p1"`)
		if free := r.do("GET /v1/services?type=scope&free", "").is(200, `"s2"`); free.header.Get("Djinn-Total") != "1" {
			t.Errorf("the free scopes are %s", free.body)
		}
		r.do("POST /v1/reservations?type=scope&count=2&wait=2s", "").is(409, "s1 is held by ci")
		r.do("PUT /v1/leases/"+both.member("lease", "id")+"?lease=10s", "").is(200)
		r.do("POST /v1/reservations?type=scope&count=2&wait=1m", "").is(200, `"s1"`, `"s2"`)
	})
}

func TestARenewalTellsOfADeviceThatHasGone(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		const id = "00000000-0000-4000-8000-000000000001"
		for query, status := range map[string]int{"reservations?type=scope": 410, "reservations?type=scope&for=1h": 200, "locks/device:" + id: 200} {
			r.do("PUT /v1/services/"+id, `{"types":["scope"],"name":"s1"}`)
			lease := "/v1/leases/" + r.do("POST /v1/"+query, "").is(200).member("lease", "id")
			r.do("PUT "+lease+"?lease=10s", "").is(200)
			r.do("DELETE /v1/services/"+id, "").is(204)
			if renewal := r.do("PUT "+lease+"?lease=10s", "").is(status); status == 410 {
				renewal.is(410, "lease-expired", "the device s1 has gone (")
			}
			r.do("DELETE "+lease, "").is(204)
			time.Sleep(time.Minute)
		}
	})
}

func TestARenewalTellsOfADeviceThatWasAwayForAWhile(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		const device, item = "/v1/services/00000000-0000-4000-8000-000000000001", `{"types":["scope"],"name":"s1"}`
		replug := func() {
			time.Sleep(100 * time.Millisecond)
			r.do("DELETE "+device, "").is(204)
			r.do("PUT "+device, item)
			time.Sleep(100 * time.Millisecond)
		}
		r.do("PUT "+device, item)
		replug()
		lease := "/v1/leases/" + r.do("POST /v1/reservations?type=scope", "").is(200).member("lease", "id")
		for _, step := range []time.Duration{time.Hour, -2 * time.Hour} {
			r.site.Host("hub").StepClock(step)
			r.do("PUT "+device, `{"types":["scope"],"name":"renamed"}`)
			r.do("PUT "+lease+"?lease=10s", "").is(200)
		}
		replug()
		for range 2 {
			r.do("PUT "+lease+"?lease=10s", "").is(410, "lease-expired", "the device s1 has gone (cancelled")
		}
		r.do("DELETE "+lease, "").is(204)
	})
}

func TestWaitingForAFreeDevice(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.do("POST /v1/services", `{"types":["scope"],"name":"s1"}`)
		token := r.do("POST /v1/reservations?type=scope", "").is(200).body
		token = regexp.MustCompile(`"token":(\d+)`).FindStringSubmatch(token)[1]
		r.do("POST /v1/reservations?type=scope&wait=1m&within="+token, "").is(400, "ask for both at once")
		r.do("POST /v1/reservations?type=scope&within=me", "").is(400, "not a fencing token")
		r.do("GET /v1/services?type=scope&free&wait=1s", "").equals("[]")
		r.do("GET /v1/services?type=scope&free&wait=20s", "").is(200, `"s1"`)
	})
}

func TestNothingIsCalledFreeWithoutAStore(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.do("POST /v1/services", `{"types":["scope"],"name":"s1"}`)
		r.do("GET /v1/services?type=scope", "").is(200, `"s1"`)
		r.do("GET /v1/services?type=scope&free", "").is(503, "no-store", "cannot tell what is reserved")
	}, func(c *server.Config) { c.Store.Off = true })
}

func TestBookingsAndForce(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		const id = "00000000-0000-4000-8000-000000000001"
		const lock = "/v1/locks/device:" + id
		r.do("PUT /v1/services/"+id, `{"types":["scope"]}`)
		r.do("POST /v1/reservations?for=1m&id="+id, "").is(200, `"term":60`)
		r.do("PUT "+lock+"?for=2+days", "").is(200, time.Now().UTC().AddDate(0, 0, 2).Format(`"until":"2006-01-02T`))
		r.do("PUT "+lock+"?for=1h", "").is(200, `"state":"booked"`, `"until"`)
		time.Sleep(90 * time.Second)
		r.do("DELETE "+lock+"?token=1", "").is(404, "has passed to")
		r.do("DELETE "+lock, "").is(200, `"state":"free"`)
		r.do("DELETE "+lock, "").is(404, "nobody holds")

		lease := r.do("POST /v1/locks/oven?lease=1h", "").is(200).member("lease", "id")
		r.do("DELETE /v1/locks/oven", "").is(200, `"state":"revoked"`, `"until"`)
		r.do("PUT /v1/leases/"+lease+"?lease=1h", "").is(410, "unknown-lease", "unlocked by force")
		r.do("POST /v1/locks/oven", "").is(409)
		r.do("DELETE /v1/locks/oven?now", "").is(200, `"state":"free"`)
		r.do("GET /v1/locks", "").equals("[]")
	})
}
