package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/url"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/gateway/shape"
)

// The numbers that JSON-RPC gives to errors. Programs tell failures apart by the code in an error's data.
const (
	parseError     = -32700
	invalidRequest = -32600
	methodNotFound = -32601
	invalidParams  = -32602
	failed         = -32000
)

// An id is a request's ID as it was spelt in JSON. It is empty for a notification.
type id string

const nullID id = "null"

func (i id) MarshalJSON() ([]byte, error) { return []byte(i), nil }

func (i *id) UnmarshalJSON(text []byte) error {
	if bytes.ContainsAny(text[:1], "{[tf") {
		return errors.New("an ID is a number or a string")
	}
	*i = id(text)
	return nil
}

// An incoming message is a request, a notification or a response.
type incoming struct {
	Version string          `json:"jsonrpc"`
	ID      id              `json:"id"`
	Method  string          `json:"method"`
	Params  params          `json:"params"`
	Result  json.RawMessage `json:"result"`
	Error   *rpcError       `json:"error"`
}

type params map[string]json.RawMessage

// values returns the parameters as a URL's query would give them. One that is null is left out.
func (p params) values() (url.Values, error) {
	values := make(url.Values, len(p))
	for name, value := range p {
		if name == "body" || string(value) == "null" {
			continue
		}
		elements := []json.RawMessage{value}
		if value[0] == '[' {
			elements = nil
			_ = json.Unmarshal(value, &elements) // It has been parsed once.
		}
		for _, element := range elements {
			if bytes.ContainsAny(element[:1], "{[n") {
				return nil, fault.Invalidf("the parameter %q must be text, a number, true or false, or a list of those", name)
			}
		}
		if len(elements) > 0 {
			values[name] = collect.Map(elements, textOf)
		}
	}
	return values, nil
}

// textOf returns a JSON string's contents, and any other value as it is spelt.
func textOf(value json.RawMessage) (text string) {
	if value[0] != '"' || json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

type outgoing struct {
	Version string    `json:"jsonrpc"`
	ID      id        `json:"id,omitempty"`
	Method  string    `json:"method,omitempty"`
	Params  any       `json:"params,omitempty"`
	Result  any       `json:"result,omitempty"`
	Error   *rpcError `json:"error,omitempty"`
}

// flow is the parameters of the notifications event, credit and cancel, which are the same both ways.
type flow struct {
	ID     id     `json:"id"`
	Event  string `json:"event,omitempty"`
	Data   any    `json:"data,omitempty"`
	Events int    `json:"events,omitempty"`
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    struct {
		shape.Problem
		// Codes has every code that the error carries, such as a method's own.
		Codes []string `json:"codes"`
	} `json:"data"`
}

func errorOf(number int, err error) *rpcError {
	e := &rpcError{Code: number, Message: err.Error()}
	e.Data.Problem, e.Data.Codes = shape.ProblemOf(err), shape.Array(collect.Distinct(fault.Codes(err)))
	return e
}

// restore returns the error that a program's method failed with.
func (e *rpcError) restore() error {
	if e.Data.Code != "" {
		return fault.Restore(append(e.Data.Codes, e.Data.Code), e.Message)
	}
	return fault.Restore(e.Data.Codes, e.Message)
}
