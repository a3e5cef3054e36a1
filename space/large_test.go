package space_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

func frames(from, count int) []Job {
	jobs := make([]Job, count)
	for i := range jobs {
		jobs[i].Frame = from + i
	}
	return jobs
}

// Every match lies behind more tuples than a log entry looks at.
func TestMatchesFarIntoASpace(t *testing.T) {
	for _, condition := range []string{"frame<100", "frame~^..?$"} {
		withStore(t, func(t *testing.T, s *site.Site) {
			ctx, jobs, low := t.Context(), jobsOn(s, "a"), tuple.Where(condition)
			must(t, jobs.Write(ctx, append(frames(100, 3000), frames(0, 40)...)...))
			want(t, of(jobs.Count(ctx, low)), 40)
			want(t, of(jobs.TryRead(ctx, low)), Job{0})
			want(t, of(jobs.TryTake(ctx, low)), Job{0})
			if batch := of(jobs.TakeBatch(ctx, 5, low)).get(t); fmt.Sprint(batch) != fmt.Sprint(frames(1, 5)) {
				t.Fatalf("the batch is %v", batch)
			}

			var workers sync.WaitGroup
			done := make(chan int, 100)
			for range 8 {
				workers.Go(func() {
					for {
						claim, err := jobs.ClaimIfExists(ctx, low)
						if err == nil {
							done <- claim.Value.Frame
							err = claim.Ack(ctx)
						}
						if err != nil {
							if !errors.Is(err, space.ErrNoMatch) {
								t.Error(err)
							}
							return
						}
					}
				})
			}
			if workers.Wait(); len(done) != 34 {
				t.Fatalf("the workers did %d jobs, want 34", len(done))
			}

			taker := blocked(t, func() (Job, error) { return jobs.Take(ctx, low) })
			must(t, jobs.Write(ctx, Job{7}))
			want(t, <-taker, Job{7})
		})
	}
}

func TestMisfitsMoveAsideInAFullStore(t *testing.T) {
	const misfits = 100
	for name, take := range map[string]func(*testing.T, *djinn.Node, *space.Typed[Job]) error{
		"Take": func(t *testing.T, _ *djinn.Node, jobs *space.Typed[Job]) error {
			return of(jobs.Take(t.Context(), anything)).err
		},
		"TakeBatch": func(t *testing.T, _ *djinn.Node, jobs *space.Typed[Job]) error {
			return of(jobs.TakeBatch(t.Context(), 1, anything)).err
		},
		"Claim": func(t *testing.T, _ *djinn.Node, jobs *space.Typed[Job]) error {
			return of(jobs.Claim(t.Context(), anything, space.Attempts(1))).err
		},
		"transaction": func(t *testing.T, node *djinn.Node, jobs *space.Typed[Job]) (misfit error) {
			return errors.Join(node.Transact(t.Context(), func(ctx context.Context, tx *txn.Txn) error {
				_, misfit = jobs.In(tx).Take(ctx, anything)
				return nil
			}), misfit)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site.Site) {
				s.Server("hub", func(c *server.Config) { c.Store.MaxBytes = 64 << 10 })
				ctx, node := t.Context(), s.Node("a")
				for i := range misfits {
					must(t, node.Space("render").Write(ctx, tuple.Must("Job", tuple.Fields{"frame": fmt.Sprint("no ", i, strings.Repeat(".", 50))})))
				}
				// Whatever room a take frees, the filler gets first.
				filler := func() {
					for node.Space("filler").Write(ctx, tuple.Must("F", nil)) == nil {
					}
				}
				filler()
				var takers sync.WaitGroup
				for range misfits {
					takers.Go(filler)
					takers.Go(func() {
						if err := take(t, node, space.Of[Job](node.Space("render"))); !errors.Is(err, tuple.ErrInvalid) {
							t.Errorf("got %v", err)
						}
					})
				}
				takers.Wait()
				want(t, of(node.Space("render.failed").Count(ctx)), misfits)
				want(t, of(node.Space("render").Count(ctx)), 0)
			})
		})
	}
}

func TestOneOfACrowdOfPatternsGetsItsTuple(t *testing.T) {
	type Part struct{ Name string }
	withStore(t, func(t *testing.T, s *site.Site) {
		const takers = 300
		parts := space.Of[Part](s.Node("a").Space("parts"))
		var taking sync.WaitGroup
		var all []Part
		for i := range takers {
			part := Part{fmt.Sprint("x", i)}
			all = append(all, part)
			taking.Go(func() {
				if got, err := parts.Take(within(t, time.Minute), tuple.Where("name~^"+part.Name+"$")); got != part {
					t.Errorf("the taker of %v got %v, %v", part, got, err)
				}
			})
		}
		time.Sleep(time.Second)
		must(t, space.Of[Part](s.Node("b").Space("parts")).Write(t.Context(), all...))
		taking.Wait()
	})
}
