package mailbox

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/bus/subject"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

// startTimeout is how long Subscribe waits to learn whether a source can be reached.
const startTimeout = 5 * time.Second

// A Source is something that a mailbox can subscribe to.
type Source struct {
	source wire.Source
	err    error
}

// Space is the source of later writes to a space of the mailbox's own store that
// match any of the templates, or of all if none is given. Each message is a copy of the tuple.
func Space(name string, templates ...tuple.Template) Source {
	if len(templates) == 0 {
		templates = make([]tuple.Template, 1)
	}
	return Source{source: wire.Source{Space: name, Templates: templates}}
}

// Lookup is the source of changes to the items that match a template, starting with
// those that are there now. See [Message.LookupEvent]. The template cannot use Having.
func Lookup(template lookup.Template) Source {
	items := &catalog.Query{ID: template.ID(), Types: template.Types(), Conditions: template.Conditions()}
	s := Source{wire.Source{Items: items}, template.Err()}
	if s.err == nil && s.source.Template().String() != template.String() {
		s.err = fault.Invalidf("a mailbox cannot subscribe with a template that uses Having")
	}
	return s
}

// Events is the source of the events called name at the one service that matches
// a template. The filter, which may be nil, is as for events.Filter. Each message is a [ServiceEvent].
func Events(service lookup.Template, name string, filter any) Source {
	s := Lookup(service)
	if s.source.Events = name; s.err == nil && name == "" {
		s.err = fault.Invalidf("the events have no name")
	}
	if s.err == nil && filter != nil {
		s.source.Filter, s.err = codec.Marshal(filter)
	}
	return s
}

// Subject is the source of later messages on the bus that match a pattern. Each is a [BusMessage].
// The bus stores nothing, so a [Gap] follows each restart of the store or change of its leader.
func Subject(pattern string) Source {
	return Source{wire.Source{Subject: pattern}, subject.CheckPattern(pattern)}
}

func describeSource(s wire.Source) string {
	switch {
	case s.Subject != "":
		return "subject " + s.Subject
	case s.Events != "":
		return "events " + s.Events + " of " + s.Template().String()
	case s.Items != nil:
		return "lookup " + s.Template().String()
	}
	return "space " + s.Space + " " + strings.Join(collect.Map(s.Templates, tuple.Template.String), ", ")
}

// A Subscription describes one that a mailbox holds.
type Subscription struct {
	Name string `json:"name"`
	// Source describes it for people.
	Source string `json:"source"`
	// Active says that it is in force. If not, the store keeps trying, and Problem says what stopped it.
	Active  bool   `json:"active"`
	Problem string `json:"problem,omitempty"`
}

// Subscribe has the store deliver a source's events to the mailbox, under a name,
// until Unsubscribe. Repeating it changes nothing, and another source under the
// same name replaces the first. If the result is Active, every later event is
// delivered once, or a [Gap] takes its place.
func (m *Mailbox) Subscribe(ctx context.Context, name string, source Source) (Subscription, error) {
	if source.err != nil {
		return Subscription{}, source.err
	}
	op := wire.Op{Kind: wire.Attach, Name: name, Source: &source.source}
	if source.source.Subject != "" {
		op.Kind = wire.AttachSubject
	}
	if err := m.do(ctx, op); err != nil {
		return Subscription{}, wire.ExplainUpgrade(err, "this subscription")
	}
	var s Subscription
	start := time.Now()
	for range backoff.Attempts(ctx, time.Millisecond, 100*time.Millisecond) {
		info, err := m.Info(ctx)
		if err != nil {
			return Subscription{}, err
		}
		i := slices.IndexFunc(info.Subscriptions, func(s Subscription) bool { return s.Name == name })
		if i < 0 {
			return Subscription{}, ErrNoSubscription
		}
		if s = info.Subscriptions[i]; s.Active || s.Problem != "" || time.Since(start) > startTimeout {
			break
		}
	}
	if s.Name == "" {
		return s, ctx.Err()
	}
	return s, nil
}

// Unsubscribe ends a subscription. What it has delivered stays.
func (m *Mailbox) Unsubscribe(ctx context.Context, name string) error {
	return m.do(ctx, wire.Op{Kind: wire.Unsubscribe, Name: name})
}
