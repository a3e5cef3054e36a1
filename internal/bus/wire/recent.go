package wire

import (
	"cmp"
	"time"

	"github.com/google/uuid"
)

const (
	// Window is how long daemons keep messages, and subscriptions whose holders are away.
	Window = time.Minute

	sourceMemory = 2 * Window
	// MaxSources is how many sources are remembered at the least.
	MaxSources = 1 << 16
)

// Sources holds a V for each source heard of lately. It forgets a source that has
// been silent for longer than any copy of its messages is kept, or while Max
// others have spoken. The zero value is empty.
type Sources[V any] struct {
	// Max is MaxSources if it is 0.
	Max int

	current, previous map[uuid.UUID]*V
	turned            time.Time
}

// Of returns the source's V, which starts as the zero value.
func (s *Sources[V]) Of(source uuid.UUID, now time.Time) *V {
	if v := s.current[source]; v != nil {
		return v
	}
	v := s.previous[source]
	if v == nil {
		v = new(V)
	}
	if s.current == nil || len(s.current) >= cmp.Or(s.Max, MaxSources) || now.Sub(s.turned) > sourceMemory {
		s.current, s.previous, s.turned = map[uuid.UUID]*V{}, s.current, now
	}
	s.current[source] = v
	return v
}
