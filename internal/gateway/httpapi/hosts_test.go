package httpapi_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/server"
)

const postLeased = "POST /v1/services?lease=30s"

func TestTwoHostsPostOneTypeAndName(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		left := newClient(t, r.site, "left", "http://hub:7161", "Authorization", "Bearer "+token)
		right := newClient(t, r.site, "right", "http://hub:7161", left.headers...)
		first, second := left.do(postLeased, printer).member("id"), right.do(postLeased, printer).member("id")
		if first == second {
			t.Fatal("the second replaced the first")
		}
		left.do(postLeased, printer).is(200, first)
		left.do("GET /v1/services?type=printer", "").is(200, first, second)
		for range 3 { // The second keeps its ID when the first has gone.
			time.Sleep(20 * time.Second)
			right.do(postLeased, printer).is(200, second)
		}
		left.do("GET /v1/services/"+first, "").is(404)
	}, onLAN(t))
}

func TestAHostTurnsToAnotherServerWhenTheLeaderFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		leader := s.Server("a", withHTTP, site.OnDisk)
		time.Sleep(10 * time.Second)
		for _, host := range []string{"b", "c"} {
			s.Server(host, withHTTP, site.OnDisk, func(c *server.Config) { c.Store.Join = true })
		}
		time.Sleep(30 * time.Second)
		at := func(host string) *client { return newClient(t, s, host, "http://127.0.0.1:7161") }
		first := at("a").do(postLeased, printer).is(200).member("id")
		second := at("c").do(postLeased, printer).is(200).member("id")
		at("b").do("GET /v1/services?type=printer", "").is(200, first, second)

		s.Kill("a", leader)
		moved := at("b").do(postLeased, printer).is(200).member("id")
		at("b").do("POST "+render+"/tuples", `{"type":"Job","fields":{}}`).is(204)
		for range 3 {
			time.Sleep(20 * time.Second)
			at("b").do(postLeased, printer).is(200, moved)
		}
	})
}
