package reading

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/sequence"
	"github.com/djinn/djinn/internal/lookup/catalog"
)

type local struct{}

func (local) Origin() string             { return "" }
func (local) WatcherTerm() time.Duration { return 0 }

func emptyReader(history sequence.Limits) *Reader[local] {
	return &Reader[local]{
		Mu: new(sync.RWMutex), Items: new(catalog.Table[*Revision[local]]), Epoch: 1,
		Changes: sequence.New[Change[local]](history, 0),
	}
}

func TestAnIdleWatcherHearsWhatConcernsItAndNeverFallsBehindTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := emptyReader(sequence.Limits{Count: 4, Bytes: 1})
		ctx, stop := context.WithCancel(t.Context())
		updates := make(chan catalog.Update, 8)
		go func() {
			_ = r.Watch(ctx, catalog.WatchRequest{Query: catalog.Query{Types: []string{"printer"}}}, nil, func(u catalog.Update) error {
				updates <- u
				return nil
			})
		}()
		<-updates
		typed := func(types ...string) *Revision[local] {
			rev, err := RevisionOf[local](catalog.Record{Item: catalog.Item{ID: uuid.UUID{1}, Types: types}})
			if err != nil {
				t.Fatal(err)
			}
			return rev
		}
		other, printer := typed("printers", "lamp/printer"), typed("lamp", "printer/laser/a4")
		for _, step := range []struct {
			change Change[local]
			want   []catalog.Change
		}{
			{Change[local]{Before: other, After: printer}, []catalog.Change{{Record: printer.Encoded}}},
			{Change[local]{Before: printer, After: other}, []catalog.Change{{ID: uuid.UUID{1}, Reason: catalog.Unmatched}}},
			{Change[local]{}, nil}, // a warm-up begins
		} {
			synctest.Wait()
			for range 10 {
				r.Append(Change[local]{After: other}, 0)
			}
			if step.want == nil {
				r.WarmAt.Store(1000)
			}
			r.Append(step.change, 0)
			if u := <-updates; u.Reset || !slices.Equal(u.Changes, step.want) || u.Cursor.Seq != r.Changes.Last() || u.Warming != (step.want == nil) {
				t.Errorf("got %+v, want the changes %+v", u, step.want)
			}
		}
		synctest.Wait()
		stop()
		if synctest.Wait(); len(r.idle.byType) > 0 {
			t.Errorf("a watcher that has left is still idle: %v", r.idle.byType)
		}
	})
}
