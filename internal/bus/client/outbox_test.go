package client

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

func (r *rig) outbox(refused func(string, error)) *Outbox {
	o := NewOutbox(r.ctx, r.link, uuid.New(), refused)
	r.run(o.Run)
	return o
}

// servePublish starts a daemon that gives its nth call, from 1, to answer. It passes on every call.
func (r *rig) servePublish(answer func(n int) (wire.Published, error)) <-chan wire.Publish {
	calls := make(chan wire.Publish, 1024)
	r.serve("a", remote.Methods{wire.MethodPublish: remote.Func(func(_ context.Context, call wire.Publish) (wire.Published, error) {
		calls <- call
		return answer(len(calls))
	})})
	return calls
}

func accept(int) (wire.Published, error) { return wire.Published{}, nil }

// published describes the calls so far: "NUMBER:SUBJECT" for a message, and "NUMBER:commit" or "NUMBER:repeat".
func published(calls <-chan wire.Publish) (all []string) {
	for range len(calls) {
		call := <-calls
		for _, p := range call.Parcels {
			for place, record := range p.Messages() {
				all = append(all, strconv.Itoa(int(p.First)+place)+":"+record.Subject)
			}
		}
		if c := call.Commit; c != nil {
			all = append(all, strconv.Itoa(int(c.First))+map[bool]string{false: ":commit", true: ":repeat"}[c.Repeat])
		}
	}
	return all
}

func expectPublished(t *testing.T, calls <-chan wire.Publish, want ...string) {
	t.Helper()
	if got := published(calls); !slices.Equal(got, want) {
		t.Errorf("the daemon got %v, want %v", got, want)
	}
}

func TestAFullOutboxRefusesOrWaitsAndLosesNothing(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		const size = 64 << 10
		o := r.outbox(nil)
		record := wire.Record{Subject: "s", Body: codec.Raw(strings.Repeat("x", size))}
		var want []string
		for range BufferSize / size {
			must(t, o.TryAdd(record))
			want = append(want, strconv.Itoa(len(want)+1)+":s")
		}
		if err := o.TryAdd(record); !errors.Is(err, ErrFull) {
			t.Fatalf("TryAdd to a full outbox gave %v", err)
		}
		if err := o.Add(r.within(time.Second), record); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("Add to a full outbox gave %v", err)
		}
		calls := r.servePublish(accept)
		must(t, o.Add(r.ctx, wire.Record{Subject: "last"}))
		must(t, o.Flush(r.ctx))
		expectPublished(t, calls, append(want, strconv.Itoa(len(want)+1)+":last")...)
	})
}

func TestAMessageIsSentAgainUnderItsNumberIfTheAnswerIsLost(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		calls := r.servePublish(func(n int) (wire.Published, error) {
			if n == 1 {
				r.loseAnswer()
			}
			return accept(n)
		})
		o := r.outbox(nil)
		for _, subject := range []string{"x", "y"} {
			must(t, o.TryAdd(wire.Record{Subject: subject}))
			must(t, o.Flush(r.ctx))
		}
		expectPublished(t, calls, "1:x", "1:x", "2:y")
	})
}

func TestACommitKeepsItsPlaceAndSaysWhenItIsARepeat(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		calls := r.servePublish(func(n int) (wire.Published, error) {
			if n == 2 {
				r.loseAnswer()
			}
			return accept(n)
		})
		o := r.outbox(nil)
		must(t, o.TryAdd(wire.Record{Subject: "before"}))
		must(t, o.Commit(r.ctx, wire.Commit{}, 3))
		must(t, o.TryAdd(wire.Record{Subject: "after"}))
		must(t, o.Flush(r.ctx))
		expectPublished(t, calls, "1:before", "2:commit", "2:repeat", "5:after")
	})
}

func TestAFailedCommitSaysWhetherItMayHaveRun(t *testing.T) {
	for failure, unknown := range map[error]bool{wire.ErrAborted: false, wire.ErrInDoubt: true, remote.ErrUnreachable: true} {
		onRig(t, func(t *testing.T, r *rig) {
			r.servePublish(func(int) (wire.Published, error) { return wire.Published{}, failure })
			err := r.outbox(nil).Commit(r.within(time.Second), wire.Commit{}, 1)
			if err == nil || errors.Is(err, remote.ErrOutcomeUnknown) != unknown {
				t.Errorf("after %q got %v", failure, err)
			}
		})
	}
}

func TestAnOutboxReportsRefusalsAndPausesWhenAsked(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.servePublish(func(n int) (wire.Published, error) {
			if n > 1 {
				return wire.Published{}, remote.ErrDenied
			}
			return wire.Published{Pause: time.Minute, Refusals: []wire.Refusal{{Request: "inbox", Codes: fault.Codes(wire.ErrNoListeners)}}}, nil
		})
		refusals := map[string]error{}
		o := r.outbox(func(request string, err error) { refusals[request] = err })
		began := time.Now()
		for range 2 {
			must(t, o.TryAdd(wire.Record{Subject: "s"}))
			must(t, o.Flush(r.ctx))
		}
		if !errors.Is(refusals["inbox"], wire.ErrNoListeners) || !errors.Is(refusals[""], remote.ErrDenied) {
			t.Errorf("the refusals are %v", refusals)
		}
		if paused := time.Since(began); paused < time.Minute {
			t.Errorf("it paused for %v", paused)
		}
	})
}

func TestStoppingAnOutboxEndsEveryWait(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		o := NewOutbox(r.within(time.Second), r.link, uuid.New(), nil)
		record := wire.Record{Subject: "s"}
		must(t, o.TryAdd(record))
		for i, err := range []error{o.Flush(r.ctx), o.TryAdd(record), o.Add(r.ctx, record), o.Commit(r.ctx, wire.Commit{}, 1)} {
			if !errors.Is(err, remote.ErrClosed) {
				t.Errorf("call %d gave %v", i, err)
			}
		}
	})
}
