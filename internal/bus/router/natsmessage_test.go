package router

import (
	"maps"
	"testing"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"

	"github.com/djinn/djinn/internal/bus/wire"
)

func TestCopiedHeadersDoNotMakeAMessageOurs(t *testing.T) {
	body, err := wire.BodyFromJSON([]byte(`{"n":1}`))
	if err != nil {
		t.Fatal(err)
	}
	sent := wire.Parcel{Source: uuid.New(), First: 7, Via: []uint64{5, 6}}
	request, err := toNATS(&sent, 0, wire.Record{Subject: "ask", Body: body})
	if err != nil {
		t.Fatal(err)
	}
	noSum := maps.Clone(request.Header)
	noSum.Del(sumHeader)
	for what, c := range map[string]struct {
		m    *nats.Msg
		ours bool
	}{
		"the message itself":         {request, true},
		"that of an older router":    {&nats.Msg{Subject: "ask", Data: request.Data, Header: noSum}, true},
		"a reply that echoes it":     {&nats.Msg{Subject: "_INBOX.a.b", Data: request.Data, Header: request.Header}, false},
		"other data on that subject": {&nats.Msg{Subject: "ask", Data: []byte(`{"n":2}`), Header: request.Header}, false},
	} {
		got, err := fromNATS(c.m, &wire.Packer{Source: uuid.New()})
		if err != nil || (got.Source == sent.Source) != c.ours || (len(got.Via) > 0) != c.ours {
			t.Errorf("%s: %+v, %v", what, got, err)
		}
	}
}
