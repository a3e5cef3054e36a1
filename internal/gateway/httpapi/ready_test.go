package httpapi_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/server"
)

func TestADeadStoreDoesNotLookHealthy(t *testing.T) {
	for name, change := range map[string]func(*server.Config){
		"a spare":           site.OnDisk,
		"a spare in memory": func(*server.Config) {},
		"no store":          func(c *server.Config) { c.Store.Off = true },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := site.New(t)
				keeper := s.Server("keeper", site.OnDisk)
				_, err := keeper.Node().Lock(t.Context(), "door") // so that the store is established
				stores, _ := admin.All(t.Context(), keeper.Node().Client)
				if err != nil || len(stores) != 1 {
					t.Fatal(stores, err)
				}
				s.Server("hub", withHTTP, change)
				hub := newClient(t, s, "hub", "http://127.0.0.1:7161")
				want := func(ready, available int) {
					t.Helper()
					time.Sleep(20 * time.Second)
					hub.do("GET /healthz", "").is(200)
					hub.do("GET /readyz", "").is(ready)
					hub.do("GET /metrics", "").is(200, fmt.Sprintf("\ndjinn_store_available{id=%q,store=\"default\"} %d\n", stores[0].ID, available))
				}
				want(200, 1)
				s.Kill("keeper", keeper)
				want(503, 0)
				s.Server("keeper", site.OnDisk)
				want(200, 1)
			})
		})
	}
}

func TestReadinessWithNoStoreInTheGroup(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) { r.do("GET /readyz", "").is(200) }, func(c *server.Config) { c.Store.Off = true })
	testRig(t, func(t *testing.T, r *rig) {
		r.do("GET /readyz", "").is(503, `"code":"no-store"`)
	}, site.OnDisk, func(c *server.Config) { c.Store.Join = true })
}
