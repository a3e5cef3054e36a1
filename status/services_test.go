package status

import (
	"testing"
	"time"

	"github.com/djinn/djinn/lookup"
)

func TestOnlyAServerInItsPlaceSucceedsOneThatWent(t *testing.T) {
	now := time.Now()
	went := lookup.PastEvent{Time: now, Item: lookup.Item{Name: "hub", Endpoints: []lookup.Endpoint{{Addr: "10.0.0.2:7160"}}}}
	for server, want := range map[Server]bool{
		{Host: "hub", Addr: "[::1]:7160", Started: now.Add(-time.Hour)}:           true,
		{Host: "hub", Addr: "10.0.0.2:40001", Started: now.Add(-9 * time.Second)}: true,
		{Host: "hub", Addr: "10.0.0.2:17160", Started: now.Add(-time.Minute)}:     false,
		{Host: "spare", Addr: "10.0.0.3:7160", Started: now}:                      false,
	} {
		if succeeds(server, went) != want {
			t.Errorf("%+v: want %v", server, want)
		}
	}
}
