package endtoend

import (
	"testing"
	"time"

	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/tuple"
)

func TestClusterWorksThroughARotation(t *testing.T) {
	runLocked(t, func(t *testing.T, s *lockedSite) {
		old, fresh := s.keyOf(""), secure.NewKey().Text()
		for _, host := range []string{"a", "b"} {
			s.server(host, func(c *server.Config) { c.Memory, c.Store.Join = false, host != "a" })
			time.Sleep(5 * time.Second)
		}
		desk := s.node("desk")
		lock, err := desk.Lock(t.Context(), "door")
		s.ok(err)
		for _, step := range []string{old + "\n" + fresh, fresh + "\n" + old, fresh} {
			for _, host := range []string{"a", "b", "desk"} {
				s.write(host, step)
			}
			time.Sleep(5 * time.Second)
			s.ok(desk.Space("jobs").Write(t.Context(), tuple.Must("Job", nil)))
		}
		s.ok(lock.Err())
		status, err := (&admin.Store{Client: desk.Client, Name: "default"}).Status(t.Context())
		if s.ok(err); len(status.Members) != 2 {
			t.Errorf("the members are %+v", status.Members)
		}
	})
}
