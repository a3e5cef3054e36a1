package secure

import (
	"fmt"
	"slices"
	"strings"
)

// An Action is something that an ACL can allow.
type Action string

// Each action's comment says what its name is.
const (
	Register  Action = "register"  // a service type
	Lookup    Action = "lookup"    // a service type
	Call      Action = "call"      // "type:Method"
	Publish   Action = "publish"   // a subject
	Subscribe Action = "subscribe" // a subject pattern
	Read      Action = "read"      // a space
	Write     Action = "write"     // a space or mailbox
	Take      Action = "take"      // a space, mailbox or lock
	Admin     Action = "admin"     // a job, such as "cluster" or "backup"
)

var actions = []Action{Register, Lookup, Call, Publish, Subscribe, Read, Write, Take, Admin}

// serverTypes are the service types by which members find their servers.
// Everyone may look them up, and only a server may register them.
var serverTypes = []string{"djinn.registrar", "djinn.store", "djinn.spare", "djinn.retired", "djinn.bus", "djinn.bridge"}

// IsServerType reports whether only a server may offer a service type.
func IsServerType(name string) bool {
	base, _, _ := strings.Cut(name, "/")
	return slices.Contains(serverTypes, base)
}

// An acl allows what one of its rules allows, and nothing else.
type acl struct {
	rules    map[Action][]rule
	replaced chan struct{} // closed by the next reload
}

type rule struct {
	who   pattern
	names []pattern
}

// A pattern is the text between the stars of a glob.
type pattern []string

func parseACL(text string) (*acl, error) {
	a := &acl{rules: map[Action][]rule{}, replaced: make(chan struct{})}
	for line, words := range statements(text) {
		if err := a.add(words); err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
	}
	return a, nil
}

func (a *acl) add(words []string) error {
	// A space beside a comma does not end a list.
	words = strings.Fields(strings.NewReplacer(" , ", ",", ", ", ",", " ,", ",").Replace(strings.Join(words, " ")))
	if len(words) < 3 {
		return fmt.Errorf("want WHO ACTIONS NAMES, such as `alice lookup,call lamp`, got %.80q", strings.Join(words, " "))
	}
	var names []pattern
	for _, name := range splitList(strings.Join(words[2:], ",")) {
		if prefix, ok := strings.CutSuffix(name, ">"); ok { // as subject patterns spell it
			name = prefix + "*"
		}
		names = append(names, strings.Split(name, "*"))
	}
	for _, word := range splitList(words[1]) {
		allowed := []Action{Action(strings.ToLower(word))}
		if word == "*" {
			allowed = actions
		} else if !slices.Contains(actions, allowed[0]) {
			return fmt.Errorf("unknown action %.64q; the actions are %s", word, actions)
		}
		for _, action := range allowed {
			for _, who := range splitList(words[0]) {
				a.rules[action] = append(a.rules[action], rule{who: strings.Split(who, "*"), names: names})
			}
		}
	}
	return nil
}

func splitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
}

func (a *acl) allows(who Identity, action Action, name string) bool {
	if who.Server {
		return true
	}
	if (action == Register || action == Lookup) && IsServerType(name) {
		return action == Lookup
	}
	for _, r := range a.rules[action] {
		if r.who.matches(who.Name) && slices.ContainsFunc(r.names, func(p pattern) bool { return p.covers(action, name) }) {
			return true
		}
	}
	return false
}

// grants lists what the rules give to one name, for comparing.
func (a *acl) grants(who string, actions ...Action) (grants []string) {
	for _, action := range actions {
		for _, r := range a.rules[action] {
			if r.who.matches(who) {
				for _, name := range r.names {
					grants = append(grants, string(action)+" "+strings.Join(name, "*"))
				}
			}
		}
	}
	slices.Sort(grants)
	return slices.Compact(grants)
}

// withdraws reports whether who has lost a rule since the earlier ACL.
func (a *acl) withdraws(earlier *acl, who string) bool {
	kept := a.grants(who, actions...)
	return slices.ContainsFunc(earlier.grants(who, actions...), func(grant string) bool {
		_, found := slices.BinarySearch(kept, grant)
		return !found
	})
}

// covers is matches, except that a service type stands for its subtypes and methods too.
func (p pattern) covers(action Action, name string) bool {
	if action != Register && action != Lookup && action != Call {
		return p.matches(name)
	}
	serviceType, method, _ := strings.Cut(name, ":")
	// A pattern for types never sees the method, or *-lamp would cover safe:reset-lamp.
	suffix := ""
	if action == Call && slices.ContainsFunc(p, func(part string) bool { return strings.Contains(part, ":") }) {
		suffix = ":" + method
	}
	for !p.matches(serviceType + suffix) {
		parent := strings.LastIndexByte(serviceType, '/')
		if parent < 0 {
			return false
		}
		serviceType = serviceType[:parent]
	}
	return true
}

func (p pattern) matches(text string) bool {
	text, ok := strings.CutPrefix(text, p[0])
	if !ok || len(p) == 1 {
		return ok && text == ""
	}
	for _, part := range p[1 : len(p)-1] {
		if _, text, ok = strings.Cut(text, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(text, p[len(p)-1])
}
