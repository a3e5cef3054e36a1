package server_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/server"
)

const gathering = 10 * time.Millisecond

func TestANodeWaitsForMoreRegistrarsOnlyIfThereMayBeMore(t *testing.T) {
	inGroupLab := func(config *server.Config) { config.Groups = []string{"lab"} }
	for name, test := range map[string]struct {
		prepare func(*site.Site)
		upFor   time.Duration
		groups  []string
		found   int
		waits   bool
	}{
		"one server":              {func(*site.Site) {}, time.Minute, nil, 1, false},
		"one that has just begun": {func(*site.Site) {}, 5 * time.Second, nil, 1, true},
		"two servers":             {func(s *site.Site) { s.Server("pi") }, time.Minute, nil, 2, false},
		"two groups":              {func(s *site.Site) { s.Server("pi", inGroupLab) }, time.Minute, []string{"public", "lab"}, 2, true},
		"every group":             {func(*site.Site) {}, time.Minute, []string{"*"}, 1, true},
		"two networks": {func(s *site.Site) {
			s.Host("pi", s.LAN("bench"))
			s.Server("pi")
			s.Host("laptop").Attach("eth1", s.LAN("bench"))
		}, time.Minute, nil, 2, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := site.New(t)
				s.Server("nas")
				test.prepare(s)
				time.Sleep(test.upFor)
				began := time.Now()
				found, err := s.Node("laptop", djinn.Group(test.groups...)).Finder().Await(t.Context())
				if took := time.Since(began); len(found) != test.found || took >= gathering != test.waits {
					t.Errorf("found %d registrars after %v, want %d: %v", len(found), took, test.found, err)
				}
			})
		})
	}
}

func TestARegistrarNamedByALocatorDoesNotStandInForOneYetToBeHeard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		s.Server("nas")
		s.Server("pi")
		s.Server("far", func(config *server.Config) { config.NoMulticast = true })
		time.Sleep(time.Minute)
		s.Block(s.Host("pi"), s.Host("laptop"))
		began := time.Now()
		found, err := s.Node("laptop", djinn.Locator("far"), djinn.Multicast()).Finder().Await(t.Context())
		if took := time.Since(began); len(found) != 2 || took < gathering {
			t.Errorf("found %d registrars after %v: %v", len(found), took, err)
		}
	})
}
