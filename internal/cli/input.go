package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/lazy"
	"github.com/djinn/djinn/internal/base/suggest"
	"github.com/djinn/djinn/internal/cli/child"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/tuple"
)

// HintTime bounds the lookups behind a hint or a completion, which nobody should wait for.
const HintTime = 500 * time.Millisecond

// ConditionHelp ends the help of a command that takes conditions.
const ConditionHelp = `Conditions: ppm=30, 'ppm>=20' (also > < <=), 'color!=no', 'name~^HP' (a regular
expression), 'duplex?' (present), '!duplex?' (absent), 'fw:>=v1.9' (as versions).
Quote them, or the shell takes > and < for itself.`

// IsBareWord reports whether arg has no operator, and so is no condition.
func IsBareWord(arg string) bool { return !strings.ContainsAny(arg, "=<>~?!") }

// ParseQuery reads the arguments [TYPE] [COND]... A later bare word is what the shell leaves of an unquoted ppm>=20.
func ParseQuery(args []string) (query shape.Query, err error) {
	args = joinOperators(args)
	if query.Where = args; len(args) > 0 && IsBareWord(args[0]) {
		query.Type, query.Where = args[0], args[1:]
	}
	for _, arg := range query.Where {
		if IsBareWord(arg) {
			return query, fault.Invalidf("%q is not a condition\n%s", arg, QuotingHint(arg))
		} else if _, err := tuple.ParseCondition(arg); err != nil {
			return query, err
		}
	}
	return query, nil
}

// loneOperator matches an argument that is no condition without those on each side.
var loneOperator = lazy.Regexp(`^:?(==?|!=|<>|[<>]=?|~)$`)

// joinOperators makes one condition of the three arguments in: room = 201.
func joinOperators(args []string) (joined []string) {
	for i := 0; i < len(args); i++ {
		if i+2 < len(args) && IsBareWord(args[i]) && loneOperator().MatchString(args[i+1]) {
			joined, i = append(joined, strings.Join(args[i:i+3], " ")), i+2
		} else {
			joined = append(joined, args[i])
		}
	}
	return joined
}

// QuotingHint says how to write a condition on field.
func QuotingHint(field string) string {
	return "quote conditions, as in '" + field + ">=20': without quotes the shell takes > and < for itself"
}

// FieldHint looks for a condition on a field that none of tuples has, but that resembles one,
// or else for one that was probably meant otherwise.
func FieldHint(conditions []tuple.Condition, tuples []tuple.Tuple) string {
	var known []string
	for _, t := range tuples {
		for field := range t.Fields() {
			known = append(known, field, t.Type()+"."+field)
		}
	}
	slices.Sort(known)
	known = slices.Compact(known)
	for _, condition := range conditions {
		field := condition.Field()
		if condition.TupleType() != "" {
			field = condition.TupleType() + "." + field
		}
		if meant, ok := suggest.Closest(field, known); ok && !slices.Contains(known, field) {
			return fmt.Sprintf("\nno field is called %q; did you mean %q?", field, meant)
		}
	}
	if hint := shape.ConditionHint(conditions, tuples); hint != "" {
		return "\n" + hint
	}
	return ""
}

// SplitCommand parts a command's own arguments from the CMD after "--", which is nil if there is none.
func SplitCommand(cmd *cobra.Command, args []string) (own, command []string, err error) {
	dash := cmd.ArgsLenAtDash()
	if dash < 0 {
		return args, nil, nil
	}
	if dash == len(args) {
		return nil, nil, UsageError(cmd, errors.New("no command follows --"))
	}
	return args[:dash], args[dash:], child.Command{Args: args[dash:]}.Check()
}
