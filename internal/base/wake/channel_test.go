package wake

import (
	"context"
	"errors"
	"testing"
)

func TestAWaitSaysWhoseEndStoppedIt(t *testing.T) {
	cause := errors.New("the owner closed")
	ended, end := context.WithCancelCause(t.Context())
	end(cause)
	blocked := make(chan int)
	for _, c := range []struct {
		ctx, owner context.Context
		want       error
	}{{ended, t.Context(), context.Canceled}, {t.Context(), ended, cause}} {
		_, received := ReceiveWhile(c.ctx, c.owner, blocked)
		if sent := SendWhile(c.ctx, c.owner, blocked, 1); !errors.Is(sent, c.want) || !errors.Is(received, c.want) {
			t.Errorf("sending gave %v and receiving %v, want %v", sent, received, c.want)
		}
	}
	if err := Send(ended, blocked, 1); !errors.Is(err, context.Canceled) {
		t.Errorf("Send gave %v", err)
	}
	if !IsClosed(ended.Done()) || IsClosed(t.Context().Done()) {
		t.Error("IsClosed is wrong")
	}
}
