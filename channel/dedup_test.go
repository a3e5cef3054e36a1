package channel

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/base/fault"
)

func TestDeduplicatorForgetsOnlyTheQuietestSender(t *testing.T) {
	taken := make(chan []byte, 1)
	d := newDeduplicator(t.Context(), taken)
	isNew := func(sender int) bool {
		t.Helper()
		if reply, err := d.put(t.Context(), putRequest{Sender: strconv.Itoa(sender), Messages: [][]byte{nil}}); err != nil || reply.Next != 1 {
			t.Fatalf("sender %d: %+v, %v", sender, reply, err)
		}
		select {
		case <-taken:
			return true
		default:
			return false
		}
	}
	for sender := range maxSenders {
		isNew(sender)
	}
	if isNew(0) || !isNew(maxSenders) || isNew(0) || isNew(2) || !isNew(1) || len(d.senders) != maxSenders {
		t.Errorf("the wrong senders are among the %d remembered", len(d.senders))
	}
}

func TestDeduplicatorRefusesWhatIsTooLarge(t *testing.T) {
	for _, request := range []putRequest{
		{Sender: strings.Repeat("s", maxSenderIDSize+1)},
		{Messages: [][]byte{nil, make([]byte, MaxMessageSize+1)}},
	} {
		if _, err := newDeduplicator(t.Context(), nil).put(t.Context(), request); !errors.Is(err, fault.ErrLimit) {
			t.Errorf("got %v", err)
		}
	}
}
