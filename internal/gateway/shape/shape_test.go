package shape_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/events/mailbox"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/internal/store/wire"
)

func TestAnOldStoreIsNoInternalError(t *testing.T) {
	if p := shape.ProblemOf(wire.ExplainUpgrade(wire.NoOperation(wire.Reserve), "reserving")); p.Status != 501 || p.Code != "store.upgrade" {
		t.Errorf("got %+v", p)
	}
}

func TestLines(t *testing.T) {
	leased, lasting := mailbox.Info{Remaining: 1500 * time.Millisecond}, mailbox.Info{}
	for _, test := range []struct {
		value  any
		ending string
	}{
		{[]int(nil), `[]`},
		{json.RawMessage(nil), `null`},
		{"<\u202e>", `"<\u202e>"`},
		{shape.MailboxOf(leased), `"capacity":0,"subscriptions":[],"remaining":1.5,"remaining_seconds":1.5}`},
		{shape.MailboxOf(lasting), `"capacity":0,"subscriptions":[]}`},
		{shape.PrintedMailboxOf(leased), `"capacity":0,"remaining":1500000000,"subscriptions":null,"remaining_seconds":1.5}`},
		{shape.PrintedMailboxOf(lasting), `"capacity":0,"subscriptions":null}`},
	} {
		if line, err := shape.Line(test.value); err != nil || !strings.HasSuffix(string(line), test.ending+"\n") {
			t.Errorf("got %s (%v), want it to end with %s", line, err, test.ending)
		}
	}
}
