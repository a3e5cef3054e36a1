package api

import (
	"net/url"
	"slices"
	"strings"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/lazy"
)

// A Signature is what an operation takes by one transport.
type Signature struct {
	// Path gives the parameter that each wildcard of the route stands for.
	Path map[string]string
	Body bool

	noun             string
	params, required []string
}

var wildcards = lazy.Regexp(`\{(\w+)\}`)

// OverHTTP returns the signature of the operation's route. Its Check is for the URL's query.
func (op Operation) OverHTTP() Signature {
	names, takesBody := strings.CutSuffix(op.Params, "BODY")
	s := Signature{Path: map[string]string{}, Body: takesBody, noun: "route", params: strings.Fields(names)}
	for _, match := range wildcards().FindAllStringSubmatch(op.Route, -1) {
		s.Path[match[1]] = match[1]
	}
	if s.Path["lease"] != "" { // The parameter of that name is a term.
		s.Path["lease"] = "id"
	}
	return s
}

// InSession returns the signature for a transport that has no paths, and so takes their parts as parameters.
func (op Operation) InSession() Signature {
	s := op.OverHTTP()
	for _, name := range s.Path {
		s.required = append(s.required, name)
	}
	slices.Sort(s.required)
	s.noun, s.params = "operation", slices.Concat(s.required, s.params, strings.Fields(op.SessionParams))
	return s
}

// Check refuses a parameter that the operation lacks. A misspelt
// condition, or an unset variable, would otherwise widen a take.
func (s Signature) Check(params url.Values) error {
	for name, values := range params {
		switch {
		case len(s.params) == 0:
			return fault.Invalidf("unknown parameter %q: this %s takes none", name, s.noun)
		case name == "type" && slices.Contains(values, ""):
			return fault.Invalidf("the parameter \"type\" is empty: leave it out to match every type")
		case slices.Contains(s.params, name+"..."):
		case !slices.Contains(s.params, name):
			return fault.Invalidf("unknown parameter %q: this %s takes %s", name, s.noun, strings.ReplaceAll(strings.Join(s.params, ", "), "...", ""))
		case len(values) > 1:
			return fault.Invalidf("the parameter %q is given %d times", name, len(values))
		}
	}
	for _, name := range s.required {
		if params.Get(name) == "" {
			return fault.Invalidf("this %s needs the parameter %s", s.noun, name)
		}
	}
	return nil
}
