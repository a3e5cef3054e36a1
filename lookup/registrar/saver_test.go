package registrar

import (
	"runtime"
	"sync"
	"testing"

	"github.com/djinn/djinn/internal/base/wake"
)

// A caller that flushes after markDirty must find its item listed, even if a renewal marks it at the same moment.
func TestMarkingDirtyEndsOnlyOnceTheItemIsListed(t *testing.T) {
	s := &saver{registrar: &Registrar{config: Config{MaxItems: 10}}, wake: wake.NewSignal()}
	reg, returned := new(registration), make(chan struct{}, 2)
	var markers sync.WaitGroup
	s.mu.Lock()
	for range cap(returned) {
		markers.Go(func() {
			s.markDirty(reg)
			returned <- struct{}{}
		})
	}
	for range 10_000 { // synctest cannot wait for a goroutine that waits for a mutex.
		runtime.Gosched()
	}
	early := len(returned)
	s.mu.Unlock()
	if markers.Wait(); early > 0 || len(s.dirty) != 1 {
		t.Errorf("%d calls returned before the item was listed, and it is listed %d times", early, len(s.dirty))
	}
}
