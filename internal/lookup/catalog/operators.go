package catalog

import (
	"errors"
	"slices"
	"strings"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/tuple"
)

// firstOperators are those of the first release, whose programs refuse any other.
var firstOperators = []tuple.Op{
	tuple.Equal, tuple.NotEqual, tuple.Less, tuple.LessOrEqual, tuple.Greater, tuple.GreaterOrEqual, tuple.Regexp, tuple.Present,
}

// errOlder marks a refusal that has been explained.
var errOlder = errors.New("an older Djinn")

func isLater(c tuple.Condition) bool { return !slices.Contains(firstOperators, c.Op()) }

// HasLaterOperator reports whether t has an operator that the first release lacks.
func HasLaterOperator(t tuple.Template) bool { return slices.ContainsFunc(t.Conditions(), isLater) }

// HasLaterOperator reports whether q has an operator that the first release lacks.
func (q *Query) HasLaterOperator() bool {
	return slices.ContainsFunc(q.Conditions, isLater) || slices.ContainsFunc(q.Having, HasLaterOperator)
}

// LacksOperator reports whether err is how a server or peer refuses an operator that it does not have.
func LacksOperator(err error) bool {
	return errors.Is(err, fault.ErrInvalid) && strings.Contains(err.Error(), ": unknown operator ")
}

// ExplainRefusal adds the remedy to an error for which [LacksOperator] holds. Who names its sender.
func ExplainRefusal(err error, who string) error {
	if !LacksOperator(err) || errors.Is(err, errOlder) {
		return err
	}
	return fault.Errorf(errOlder, "%s runs an older Djinn, and must be upgraded for this condition: %w", who, err)
}
