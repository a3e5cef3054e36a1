package httpapi_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/server"
)

func TestAnEmbeddedServerHasNoHTTPUnlessAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		if addr := s.Server("hub").HTTPAddr(); addr != "" {
			t.Errorf("it listens at %s", addr)
		}
		if _, err := newClient(t, s, "hub", "").transport.DialContext(t.Context(), "tcp", "127.0.0.1:7161"); err == nil {
			t.Error("the default port is open")
		}
	})
}

func TestOnlyTheDefaultPortGivesWay(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		second := r.site.Server("hub", withHTTP)
		newClient(t, r.site, "hub", "http://"+second.HTTPAddr()).do("GET /v1/server", "").is(200, second.ID().String())

		config := server.Config{Memory: true, Logger: r.site.Logger("hub"), HTTP: server.HTTPConfig{Enabled: true, Listen: "127.0.0.1:7161"}}
		if _, err := server.Start(r.site.Context("hub"), config); err == nil || !strings.Contains(err.Error(), "7161") {
			t.Errorf("a busy port that was asked for: %v", err)
		}
	})
}

func TestAKeyedServerNeedsAToken(t *testing.T) {
	keyFile := filepath.Join(t.TempDir(), "site.key")
	if err := os.WriteFile(keyFile, []byte(secure.NewKey().Text()), 0o600); err != nil {
		t.Fatal(err)
	}
	keyed := func(config *server.Config) { config.Security.KeyFile = keyFile }
	testRig(t, func(t *testing.T, r *rig) {
		r.do("GET /healthz", "").is(200)
		r.do("GET /v1/services", "").is(401, "--http-token-file")
		r.do("GET /v1/services", "", "Authorization", "Bearer ").is(401)
	}, keyed)
	testRig(t, func(t *testing.T, r *rig) {
		r.do("POST /v1/services", printer).is(401)
		r.headers = []string{"Authorization", "Bearer " + token}
		r.do("POST /v1/services", printer).is(200)
		r.do("POST "+render+"/tuples", job(1)).is(204)
		r.events("GET /v1/watch?type=printer", "", "").expect("added")
	}, keyed, onLAN(t))
}

func TestClosingEndsWaitsAndStreams(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.events("GET /v1/watch", "", "")
		var closing sync.WaitGroup
		defer closing.Wait()
		closing.Go(func() {
			time.Sleep(time.Minute)
			r.server.Close()
		})
		r.do("POST "+render+"/take?wait=1h", "").is(503)
	})
}

func TestClusterStatusAndStoreMetrics(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.do("POST "+render+"/tuples", jobs(1, 2)).is(204)
		r.do("GET /v1/cluster", "").is(200, `"name":"studio"`, `"available":true`, `"host":"hub"`, `"role":"leader"`)
		r.do("GET /metrics", "").is(200, "\n"+`djinn_space_tuples{space="render"} 2`, `role="leader",store="studio"} 1`)
	}, func(config *server.Config) { config.Store.Name = "studio" })
}

func TestWithNoStore(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.do("GET /v1/cluster", "").equals("[]")
		r.do("GET /metrics", "").is(200, "djinn_lookup_items")
		for _, line := range []string{"GET /v1/spaces", "POST " + render + "/take", "POST " + render + "/take?wait=30s", "POST /v1/locks/a?wait=30s"} {
			r.do(line, "").is(503, `"code":"no-store"`)
		}
	}, func(config *server.Config) { config.Store.Off = true })
}
