package shape

import (
	"context"
	"encoding/json"

	"github.com/djinn/djinn/events/mailbox"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

// A Query chooses services or tuples: those of a type, or of any if it is empty, that meet every condition.
type Query struct {
	Type  string
	Where []string
}

// Items is the query as a template for services.
func (q Query) Items() lookup.Template { return lookup.Type(q.Type).Where(q.Where...) }

// Tuples is the query as a template for a space.
func (q Query) Tuples() tuple.Template { return tuple.Type(q.Type).Where(q.Where...) }

// Values suits tuples to the functions that also take structs.
func Values(tuples []tuple.Tuple) []any {
	return collect.Map(tuples, func(t tuple.Tuple) any { return t })
}

// A Feed says what a mailbox subscribes to: the writes to a space, the changes to
// services, the events of one service, or the messages on a subject.
type Feed struct {
	Space   string      `json:"space"`
	Type    string      `json:"type"`
	Where   []string    `json:"where"`
	Events  string      `json:"events"`
	Filter  tuple.Value `json:"filter"`
	Subject string      `json:"subject"`
}

// Source checks f, and returns what to subscribe to.
func (f Feed) Source() (mailbox.Source, error) {
	switch query := (Query{f.Type, f.Where}); {
	case f.Subject != "" && (f.Space+f.Type+f.Events != "" || len(f.Where) > 0 || f.Filter.Kind() != tuple.KindNull):
		return mailbox.Source{}, fault.Invalidf(`a subscription with "subject" has nothing else`)
	case f.Subject != "":
		return mailbox.Subject(f.Subject), nil
	case f.Space != "" && f.Events != "":
		return mailbox.Source{}, fault.Invalidf(`a subscription has "space" or "events", not both`)
	case f.Events != "":
		return mailbox.Events(query.Items(), f.Events, f.Filter.Any()), nil
	case f.Filter.Kind() != tuple.KindNull:
		return mailbox.Source{}, fault.Invalidf(`"filter" goes with "events"`)
	case f.Space != "":
		return mailbox.Space(f.Space, query.Tuples()), nil
	default:
		return mailbox.Lookup(query.Items()), nil
	}
}

// A Step is one operation of a transaction.
type Step struct {
	Op    string      `json:"op"`
	Space string      `json:"space"`
	Type  string      `json:"type"`
	Where []string    `json:"where"`
	Tuple tuple.Tuple `json:"tuple"`
}

func (s Step) check() error {
	switch selects := s.Type != "" || s.Where != nil; {
	case s.Op == "write" && (s.Tuple.IsZero() || selects):
		return fault.Invalidf(`a write has a "tuple", and no "type" or "where"`)
	case (s.Op == "read" || s.Op == "take") && !s.Tuple.IsZero():
		return fault.Invalidf(`a %s has "type" and "where", and no "tuple"`, s.Op)
	case s.Op != "write" && s.Op != "read" && s.Op != "take":
		return fault.Invalidf(`"op" is %q, not read, take or write`, s.Op)
	}
	return nil
}

// Run returns the tuple that the step read, took or wrote.
func (s Step) Run(ctx context.Context, in *space.Space) (tuple.Tuple, error) {
	if err := s.check(); err != nil {
		return tuple.Tuple{}, err
	}
	switch template := (Query{s.Type, s.Where}).Tuples(); s.Op {
	case "read":
		return in.TryRead(ctx, template)
	case "take":
		return in.TryTake(ctx, template)
	default:
		return s.Tuple, in.Write(ctx, s.Tuple)
	}
}

// A Publication is a message that a caller publishes.
type Publication struct {
	Subject string          `json:"subject"`
	Reply   string          `json:"reply"`
	Fields  json.RawMessage `json:"fields"`
}

// An Offer is an item, with the methods that its holder answers and the events that it sends.
type Offer struct {
	lookup.Item
	Methods []remote.MethodInfo `json:"methods"`
	Events  []remote.MethodInfo `json:"events"`
}
