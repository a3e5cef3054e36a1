package secure

import (
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/testkit/memnet"
)

// pass sends two writes, and reads them back in pieces that straddle the two.
func pass(from, to net.Conn) error {
	must(io.WriteString(from, "abc"))
	must(io.WriteString(from, "def"))
	for _, want := range []string{"ab", "cd", "ef"} {
		got := make([]byte, len(want))
		if _, err := io.ReadFull(to, got); err != nil {
			return err
		} else if string(got) != want {
			return errors.New("read " + string(got) + ", want " + want)
		}
	}
	return nil
}

func TestProvingStreamOutlastsRotationOnlyForWhoHasTheNewKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, fresh := NewKey(), NewKey()
		server, member := load(t, listing(old)), load(t, listing(old))
		open := func(client *Credentials) (net.Conn, net.Conn) {
			dialled, accepted, err := connect(t, memnet.New(), client, server)
			if err != nil {
				t.Fatal(err)
			}
			return Proving(dialled), Proving(accepted)
		}
		busy, fromBusy := open(member)
		idle, fromIdle := open(member)
		leftBehind, fromLeftBehind := open(FromKey(old))
		for step, keys := range []string{listing(old, fresh), listing(fresh, old), listing(fresh)} {
			for _, side := range []*Credentials{server, member} {
				reload(t, side, keys)
				if err := errors.Join(pass(busy, fromBusy), pass(fromBusy, busy)); err != nil {
					t.Fatalf("step %d: %v", step+1, err)
				}
			}
		}
		if err := errors.Join(pass(idle, fromIdle), pass(fromIdle, idle)); err != nil {
			t.Errorf("a stream that was idle throughout gave %v", err)
		}
		if err := pass(leftBehind, fromLeftBehind); !errors.Is(err, fault.ErrDenied) {
			t.Errorf("the withdrawn key's stream gave %v", err)
		}
	})
}
