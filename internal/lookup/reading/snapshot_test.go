package reading

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/djinn/djinn/internal/base/flow"
	"github.com/djinn/djinn/internal/lookup/catalog"
)

func TestListsAndWatchesTakeTurnsWithTheirSnapshots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := emptyReader(History)
		ctx, stop := context.WithCancel(flow.LimitSnapshots(t.Context()))
		defer stop()
		var sending atomic.Int64
		resume := make(chan struct{})
		send := func() error {
			sending.Add(1)
			<-resume
			return nil
		}
		for range 50 {
			go func() { _ = r.List(ctx, catalog.Search{}, func(Answer) error { return send() }) }()
			go func() { _ = r.Watch(ctx, catalog.WatchRequest{}, nil, func(catalog.Update) error { return send() }) }()
		}
		if synctest.Wait(); sending.Load() != flow.MaxSnapshots {
			t.Errorf("%d snapshots wait for a caller that does not read", sending.Load())
		}
		close(resume)
		if synctest.Wait(); sending.Load() != 100 {
			t.Errorf("%d of 100 were sent once it read", sending.Load())
		}
	})
}
