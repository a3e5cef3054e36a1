package network

import (
	"sync"
	"sync/atomic"
	"time"
)

// Failures keep on once streakCount have come in a row, over at least streakTime.
const (
	streakCount = 3
	streakTime  = time.Second
)

// A Streak tells a socket that keeps failing from one that fails now and then.
// The zero value is ready, and it is safe for concurrent use.
type Streak struct {
	count atomic.Int64

	mu       sync.Mutex
	since    time.Time
	reported bool
}

// Note takes the outcome of one attempt. It reports true once for each run of
// failures that keeps on, which is the time to warn.
func (s *Streak) Note(err error) (keepsFailing bool) {
	if err == nil {
		if s.count.Load() != 0 {
			s.count.Store(0)
		}
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	count := s.count.Add(1)
	if count == 1 {
		s.since, s.reported = time.Now(), false
	}
	keepsFailing = !s.reported && count >= streakCount && time.Since(s.since) >= streakTime
	s.reported = s.reported || keepsFailing
	return keepsFailing
}
