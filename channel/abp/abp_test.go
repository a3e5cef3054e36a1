package abp_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/channel"
	"github.com/djinn/djinn/channel/abp"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/remote"
)

type rig struct {
	*testing.T
	site *site.Site
	ctx  context.Context
}

func onSite(t *testing.T, test func(r rig)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		r := rig{t, site.New(t), ctx}
		r.site.Server("server")
		test(r)
	})
}

func (r rig) listen(host string, config abp.Config) *abp.Receiver {
	config.Faults.Seed++
	in, err := abp.Listen(r.ctx, r.site.Node(host).Client, "file", config)
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { in.Close() })
	return in
}

func (r rig) dial(host string, config abp.Config) *abp.Sender {
	out, err := abp.Dial(r.ctx, r.site.Node(host).Client, "file", config)
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { out.Close() })
	return out
}

func numbers(count int) (all []string) {
	for n := range count {
		all = append(all, strconv.Itoa(n))
	}
	return all
}

func (r rig) send(out *abp.Sender, messages []string) error {
	for _, message := range messages {
		if err := out.Send(r.ctx, []byte(message)); err != nil {
			return err
		}
	}
	return nil
}

// sendAll sends and finishes in the background.
func (r rig) sendAll(out *abp.Sender, messages []string) <-chan error {
	done := make(chan error, 1)
	go func() { done <- errors.Join(r.send(out, messages), out.Finish(r.ctx)) }()
	return done
}

func (r rig) receiveAll(in *abp.Receiver) (all []string, err error) {
	for {
		message, err := in.Receive(r.ctx)
		if err != nil {
			return all, err
		}
		all = append(all, string(message))
	}
}

func TestOutputEqualsInput(t *testing.T) {
	for _, config := range []abp.Config{
		{Variant: abp.OneBit, Faults: channel.Faults{Loss: 0.3, Duplication: 0.2, Delay: 50 * time.Millisecond}},
		{Variant: abp.BareAck, Faults: channel.Faults{Loss: 0.3, Delay: 5 * time.Millisecond}},
		{Variant: abp.Sequenced, Faults: channel.Faults{Loss: 0.3, Duplication: 0.2, Reordering: 0.3}},
	} {
		t.Run(config.Variant.String(), func(t *testing.T) {
			onSite(t, func(r rig) {
				in, out := r.listen("b", abp.Config{Faults: config.Faults}), r.dial("a", config)
				finished := r.sendAll(out, numbers(300))
				got, err := r.receiveAll(in)
				in.Close()
				if !slices.Equal(got, numbers(300)) || !errors.Is(err, io.EOF) {
					r.Errorf("got %q, %v", got, err)
				}
				if err := <-finished; err != nil {
					r.Error(err)
				}
				if acknowledged, transmissions := out.Progress(); acknowledged != 300 || transmissions < 400 {
					r.Errorf("%d acknowledged after %d transmissions", acknowledged, transmissions)
				}
			})
		})
	}
}

func TestOneBitFailsUnderReordering(t *testing.T) {
	onSite(t, func(r rig) {
		config := abp.Config{Variant: abp.OneBit, Faults: channel.Faults{Loss: 0.3, Duplication: 0.2, Reordering: 0.3}}
		in := r.listen("b", config)
		r.sendAll(r.dial("a", config), numbers(300))
		if got, _ := r.receiveAll(in); len(got) < 100 || slices.Equal(got, numbers(300)) {
			r.Errorf("got %q", got)
		}
	})
}

func TestSlowReaderLosesNothing(t *testing.T) {
	onSite(t, func(r rig) {
		in, out := r.listen("b", abp.Config{}), r.dial("a", abp.Config{})
		finished := r.sendAll(out, numbers(300))
		time.Sleep(5 * time.Second)
		if acknowledged, _ := out.Progress(); acknowledged != 64 {
			r.Errorf("%d were acknowledged before any was read", acknowledged)
		}
		if got, _ := r.receiveAll(in); !slices.Equal(got, numbers(300)) || <-finished != nil {
			r.Errorf("got %q", got)
		}
	})
}

func TestRestartedReceiverIsReported(t *testing.T) {
	onSite(t, func(r rig) {
		config := abp.Config{Variant: abp.OneBit}
		r.listen("b", config)
		out := r.dial("a", config)
		finished := r.sendAll(out, numbers(300))
		time.Sleep(time.Second)
		r.site.Host("b").Crash()
		in := r.listen("c", config)
		if err := <-finished; !errors.Is(err, abp.ErrRestarted) {
			r.Fatalf("the sender got %v", err)
		}
		out.Close()
		finished = r.sendAll(r.dial("a", config), []string{"again"})
		if got, _ := r.receiveAll(in); !slices.Equal(got, []string{"again"}) || <-finished != nil {
			r.Errorf("the new receiver got %q", got)
		}
	})
}

func TestRestartedSenderIsReported(t *testing.T) {
	onSite(t, func(r rig) {
		config := abp.Config{Variant: abp.OneBit}
		in := r.listen("b", config)
		if err := r.send(r.dial("a", config), numbers(3)); err != nil {
			r.Fatal(err)
		}
		time.Sleep(time.Second)
		r.site.Host("a").Crash()
		finished := r.sendAll(r.dial("c", config), []string{"again"})
		if got, err := r.receiveAll(in); !slices.Equal(got, numbers(3)) || !errors.Is(err, abp.ErrRestarted) {
			r.Fatalf("the receiver got %q, %v", got, err)
		}
		in.Close()
		if got, _ := r.receiveAll(r.listen("b", config)); !slices.Equal(got, []string{"again"}) || <-finished != nil {
			r.Errorf("the new receiver got %q", got)
		}
	})
}

func TestBadUseGetsAClearError(t *testing.T) {
	onSite(t, func(r rig) {
		for _, config := range []abp.Config{{Variant: 9}, {Interval: -1}, {Faults: channel.Faults{Loss: 30}}} {
			if _, err := abp.Listen(r.ctx, nil, "file", config); !errors.Is(err, remote.ErrInvalid) {
				r.Errorf("%+v: %v", config, err)
			}
		}
		in, out := r.listen("b", abp.Config{}), r.dial("a", abp.Config{})
		if err := out.Send(r.ctx, make([]byte, abp.MaxMessageSize+1)); !errors.Is(err, remote.ErrLimit) {
			r.Errorf("too large: %v", err)
		}
		largest := []string{string(make([]byte, abp.MaxMessageSize)), ""}
		finished := r.sendAll(out, largest)
		if got, _ := r.receiveAll(in); !slices.Equal(got, largest) || <-finished != nil {
			r.Error("the largest and the smallest message did not arrive")
		}
		if err := out.Send(r.ctx, nil); !errors.Is(err, channel.ErrClosed) {
			r.Errorf("after Finish: %v", err)
		}
	})
}
