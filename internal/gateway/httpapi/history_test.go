package httpapi_test

import (
	"testing"
	"time"
)

func TestHistoryGoneAndStatus(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		const id = "0b9c6f0e-52a1-8c4e-9d37-6a1f20c7e5b4"
		r.do("POST /v1/services?lease=1m", `{"types":["scope"],"name":"brief"}`).is(200)
		time.Sleep(time.Hour)
		r.do("PUT /v1/services/"+id, `{"types":["scope"],"name":"old"}`).is(200)
		r.do("PUT /v1/services/"+id, `{"types":["scope"],"name":"new"}`).is(200)
		r.do("DELETE /v1/services/"+id, "").is(204)

		r.do("GET /v1/history?type=scope&since=30m", "").is(200, `"previous":{`, "deregistered by an HTTP client", `"more":false,"partial":false,"notes":[]`)
		r.do("GET /v1/history?id="+id+"&since=30m&limit=1&changes=false", "").is(200, `{"events":[{"time":`, `"event":"removed"`, `"more":true`)
		r.do("GET /v1/history?type=lamp&since=30m", "").equals(`{"events":[],"more":false,"partial":false,"notes":[]}`)
		r.do("GET /v1/gone?where=name=brief", "").is(200, `"reason":"expired","detail":"its lease of 1m0s ran out"`)
		r.do("GET /v1/history?since=lately", "").is(400, "is not a time")
		r.do("GET /v1/status", "").is(200, `"ok":true`, `"counts":{"services":0,"types":0,"spaces":0`, `"name":"brief"`, `"problems":[]`)
	})
}
