package httpapi_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/tuple"
)

const render = "/v1/spaces/render"

func job(frame int) string { return fmt.Sprintf(`{"type":"Job","fields":{"frame":%d}}`, frame) }

func jobs(frames ...int) string {
	var all []string
	for _, frame := range frames {
		all = append(all, job(frame))
	}
	return "[" + strings.Join(all, ",") + "]"
}

func TestWriteReadTake(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.do("GET /v1/spaces", "").equals("[]")
		r.do("POST "+render+"/tuples", job(1)).is(204)
		r.do("POST "+render+"/tuples", jobs(2, 3)).is(204)
		r.do("POST "+render+"/tuples", `[`+job(4)+`,{"type":"Job","frame":5}]`).is(400, "frame")
		r.do("POST "+render+"/tuples", `[`+job(4)+`,null]`).is(400)
		r.do("GET /v1/spaces", "").is(200, `"name":"render","tuples":3`)
		r.do("GET "+render+"/count?where=frame>1", "").equals(`{"count":2}`)
		r.do("GET "+render+"/tuples?type=Job&limit=2", "").equals(jobs(1, 2))
		r.do("GET "+render+"/read?where=frame>1", "").equals(job(2))

		r.do("POST "+render+"/take?wher=frame=3", "").is(400, "wher")
		r.do("POST "+render+"/take", `{"type":"Other"}`).is(400, "no body")
		r.do("POST "+render+"/take?where=frame=3", "").equals(job(3))
		r.do("POST "+render+"/take?where=frame=3", "").is(404, `"code":"no-match"`)
		r.do("POST "+render+"/take?where=frame=3&wait=90s", "").is(404, `"code":"no-match"`)
		r.do("DELETE "+render, "").is(204)
		r.do("GET "+render+"/tuples", "").equals("[]")
	})
}

func TestATakeWaitsForAWriteFromGo(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		node := r.site.Node("writer")
		var writing sync.WaitGroup
		defer writing.Wait()
		writing.Go(func() {
			time.Sleep(5 * time.Minute)
			if err := node.Space("a/b c").Write(t.Context(), tuple.Must("Job", tuple.Fields{"frame": 7})); err != nil {
				t.Error(err)
			}
		})
		r.do("POST /v1/spaces/a%2Fb%20c/take?type=Job&wait=1h", "").equals(job(7))
	})
}

func TestATakerThatHungUpTakesNothing(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		conn, err := r.transport.DialContext(t.Context(), "tcp", "127.0.0.1:7161")
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(conn, "POST %s/take?wait=1h HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\n\r\n", render)
		time.Sleep(time.Minute)
		r.do("GET /v1/spaces", "").is(200, `"waiters":1`)
		conn.Close()
		synctest.Wait()
		r.do("POST "+render+"/tuples", job(1)).is(204)
		time.Sleep(time.Minute)
		r.do("GET "+render+"/tuples", "").equals(jobs(1))
	})
}

func TestLeasedTuples(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		written := r.do("POST "+render+"/tuples?lease=30s", job(1)).is(200, `"term":30`)
		written.body = strings.Trim(written.body, "[]")
		lease := "/v1/leases/" + written.member("id")
		r.do("PUT "+lease, "").is(400, "lease=")
		r.do("PUT "+lease+"?lease=2m", "").is(200, `"term":120`)
		time.Sleep(119 * time.Second)
		r.do("GET "+render+"/tuples", "").equals(jobs(1))
		time.Sleep(2 * time.Second)
		r.do("GET "+render+"/tuples", "").equals("[]")
		r.do("PUT "+lease+"?lease=2m", "").is(410, `"code":"unknown-lease"`)
		r.do("DELETE "+lease, "").is(410)
	})
}

func TestClaims(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		claim := func(attempt int) (lease string) {
			return r.do("POST "+render+"/claims?lease=20s&attempts=3", "").is(200, job(1), fmt.Sprintf(`"attempt":%d`, attempt)).member("lease", "id")
		}
		r.do("POST "+render+"/tuples", job(1)).is(204)
		abandoned := claim(1)
		r.do("POST "+render+"/claims", "").is(404)
		time.Sleep(21 * time.Second)

		r.do("DELETE /v1/leases/"+claim(2), "").is(204)
		r.do("POST "+render+"/claims/"+claim(2)+"/fail", "").is(204)
		last := claim(3)
		r.do("POST "+render+"/claims/"+abandoned+"/ack", job(8)).is(410)
		r.do("POST "+render+"/claims/"+last+"/ack", `{"frame":9}`).is(400)
		r.do("POST "+render+"/claims/"+last+"/ack", job(9)).is(204)
		time.Sleep(time.Minute)
		r.do("GET "+render+"/tuples", "").equals(jobs(9))
		r.do("POST "+render+"/claims/nonsense/ack", "").is(400)
	})
}

func TestLocks(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.do("GET /v1/locks/oven", "").equals(`{"name":"","token":0}`)
		first := r.do("POST /v1/locks/oven?lease=28s&as=baker", "").is(200)
		start := time.Now()
		r.do("GET /v1/locks/oven", "").equals(`{"name":"baker","token":` + first.member("token") + `}`)
		r.do("POST /v1/locks/oven", "").is(409, `"code":"store.locked"`)
		r.do("POST /v1/locks/oven?wait=5s", "").is(409)

		second := r.do("POST /v1/locks/oven?wait=1m&as=next", "").is(200, `"term":10`)
		if waited := time.Since(start); waited < 28*time.Second || second.member("token") <= first.member("token") {
			t.Errorf("after %v: %s, then %s", waited, first.body, second.body)
		}
		r.do("PUT /v1/leases/"+first.member("lease", "id")+"?lease=10s", "").is(410)
		time.Sleep(9900 * time.Millisecond)
		r.do("GET /v1/locks/oven", "").is(200, "next")
		r.do("DELETE /v1/leases/"+second.member("lease", "id"), "").is(204)
		r.do("POST /v1/locks/oven", "").is(200)
	})
}

func TestALockOutlastsTheServerThatGaveIt(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.do("POST "+render+"/tuples", job(1)).is(204) // so that the second server does not make a store
		gateway := r.site.Server("gateway", withHTTP)
		lease := newClient(t, r.site, "gateway", r.base).do("POST /v1/locks/oven?lease=1m&as=baker", "").is(200).member("lease", "id")
		gateway.Close()
		time.Sleep(50 * time.Second)
		r.do("PUT /v1/leases/"+lease+"?lease=1m", "").is(200)
		r.do("GET /v1/locks/oven", "").is(200, "baker")
	})
}

func TestRegisters(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		const register = render + "/registers/mode"
		r.do("GET "+register, "").equals(`{"value":null,"version":0}`)
		r.do("PUT "+register+"?version=0", `{"fast":true}`).is(204)
		r.do("PUT "+register+"?version=0", `1`).is(409, `"code":"changed"`)
		version := r.do("GET "+register, "").is(200, `"value":{"fast":true}`).member("version")
		r.do("PUT "+register+"?version="+version, `2.0`).is(204)
		r.do("PUT "+register+"?version="+version, `3`).is(409)
		r.do("PUT "+register+"?version=", `3`).is(400)
		r.do("GET "+register, "").is(200, `"value":2.0`)
		r.do("PUT "+register, `"slow"`).is(204)
		r.do("DELETE "+register, "").is(204)
		r.do("GET "+register, "").equals(`{"value":null,"version":0}`)
	})
}

func TestTransactions(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		const take = `{"op":"take","space":"render","type":"Job","where":["frame=1"]}`
		write := `{"op":"write","space":"done","tuple":` + job(2) + `}`
		r.do("POST "+render+"/tuples", job(1)).is(204)
		r.do("POST /v1/transactions", "["+take+","+write+","+take+"]").is(404, "step 3")
		r.do("POST /v1/transactions", "["+take+`,{"op":"move","space":"done"}]`).is(400, "step 2", "move")
		r.do("POST /v1/transactions", `[{"op":"take","space":"render","tuple":`+job(5)+`}]`).is(400, "step 1")
		r.do("POST /v1/transactions", "["+strings.Repeat(write+",", 64)+write+"]").is(422, "steps")
		r.do("GET "+render+"/tuples", "").equals(jobs(1))
		r.do("GET /v1/spaces/done/tuples", "").equals("[]")

		r.do("POST /v1/transactions", "["+take+","+write+`,{"op":"read","space":"done"}]`).equals(jobs(1, 2, 2))
		r.do("GET "+render+"/tuples", "").equals("[]")
		r.do("GET /v1/spaces/done/tuples", "").equals(jobs(2))

		open, err := r.server.Node().Transactions().Begin(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		r.do("GET /v1/transactions", "").is(200, open.Ref().String())
	})
}

func TestASpaceWatchResumes(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		const line = "GET " + render + "/watch?where=frame>1"
		first := r.events(line, "", "")
		r.do("POST "+render+"/tuples", jobs(1, 2)).is(204)
		first.expect("written", job(2))
		first.close()
		time.Sleep(30 * time.Second)
		r.do("POST "+render+"/tuples", job(3)).is(204)
		r.events(line, "", first.cursor).expect("written", job(3))
	})
}
