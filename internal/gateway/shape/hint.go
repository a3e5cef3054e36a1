package shape

import (
	"fmt"
	"slices"
	"strings"

	"github.com/djinn/djinn/internal/base/lazy"
	"github.com/djinn/djinn/tuple"
)

var (
	versionField = lazy.Regexp(`(?i)(version|firmware|release|revision)$|(^|[^a-z])(fw|sw|ver|rev)$`)
	// plainlyVersion is what no number looks like.
	plainlyVersion = lazy.Regexp(`^([vV]\d|\d+\.\d+[.-]\w)`)
	secondTest     = lazy.Regexp(`(\s|,|&&)[\w.-]+\s*(!=|[=<>~])`)

	versionOps = map[tuple.Op]tuple.Op{
		tuple.Less: tuple.VersionLess, tuple.LessOrEqual: tuple.VersionLessOrEqual,
		tuple.Greater: tuple.VersionGreater, tuple.GreaterOrEqual: tuple.VersionGreaterOrEqual,
	}
	// swapped gives the operator that was meant by "=" and the first byte of an operand.
	swapped = map[byte]tuple.Op{'>': tuple.GreaterOrEqual, '<': tuple.LessOrEqual, '~': tuple.Regexp, '!': tuple.NotEqual}
)

// ConditionHint looks for a condition that is valid but probably not what was meant, and says
// how to write it, or returns "". Tuples are a sample of what was searched, and may be nil.
func ConditionHint(conditions []tuple.Condition, tuples []tuple.Tuple) string {
	for _, c := range conditions {
		if hint := spellingHint(c); hint != "" {
			return hint
		}
	}
	return VersionHint(conditions, tuples)
}

func spellingHint(c tuple.Condition) string {
	text, _ := c.Operand().Text()
	if text == "" || c.Op() == tuple.Regexp {
		return ""
	}
	var meant tuple.Condition
	if op, ok := swapped[text[0]]; ok && c.Op() == tuple.Equal && len(text) > 1 {
		meant = tuple.Compare(c.Field(), op, strings.TrimSpace(text[1:]))
	} else if inner := strings.Trim(text, "“”„‘’«»"); inner != text && strings.Index(text, inner) > 0 {
		meant = tuple.Compare(c.Field(), c.Op(), inner)
	} else if secondTest().MatchString(text) {
		return fmt.Sprintf("'%s' is one condition, on the text %.64q; give each condition on its own", c, text)
	}
	if meant = meant.In(c.TupleType()); meant.Err() != nil {
		return ""
	}
	return fmt.Sprintf("'%s' looks for the text %.64q; did you mean '%s'?", c, text, meant)
}

// asVersions returns the condition that compares versions in place of c's plain order.
func asVersions(c tuple.Condition) (tuple.Condition, bool) {
	op, isOrder := versionOps[c.Op()]
	if !isOrder {
		return c, false
	}
	meant := tuple.Compare(c.Field(), op, c.Operand().String()).In(c.TupleType())
	return meant, meant.Err() == nil
}

// AsVersions returns t as it would be if its plain orders compared versions, and whether that differs.
func AsVersions(t tuple.Template) (meant tuple.Template, differs bool) {
	conditions := t.Conditions()
	for i, c := range conditions {
		if SuggestsVersion(c) {
			conditions[i], differs = asVersions(c)
		}
	}
	return tuple.Type(t.Type()).And(conditions...), differs
}

// SuggestsVersion reports whether c is a plain order that may be about versions, and so is worth a sample for [VersionHint].
func SuggestsVersion(c tuple.Condition) bool {
	_, ok := asVersions(c)
	return ok && (versionField().MatchString(c.Field()) || strings.ContainsAny(c.Operand().String(), ".vV"))
}

// VersionHint looks for a plain order that judges one of tuples otherwise than the order of versions would.
func VersionHint(conditions []tuple.Condition, tuples []tuple.Tuple) string {
	for _, c := range conditions {
		meant, ok := asVersions(c)
		if !ok {
			continue
		}
		named := versionField().MatchString(c.Field()) || plainlyVersion().MatchString(c.Operand().String())
		anyVersion := tuple.Compare(c.Field(), tuple.VersionGreaterOrEqual, "0-0").In(c.TupleType())
		i := slices.IndexFunc(tuples, func(t tuple.Tuple) bool {
			value, _ := t.Get(c.Field())
			return anyVersion.Matches(t) && c.Matches(t) != meant.Matches(t) && (named || plainlyVersion().MatchString(value.String()))
		})
		if i < 0 {
			continue
		}
		value, _ := tuples[i].Get(c.Field())
		verb := "leaves out"
		if c.Matches(tuples[i]) {
			verb = "lets in"
		}
		hint := fmt.Sprintf("'%s' compares numbers or text, so it %s %s; to compare versions, write '%s'", c, verb, value, meant)
		if c.Operand().Kind() == tuple.KindFloat {
			hint += ", with any last zeros that the number has lost"
		}
		return hint
	}
	return ""
}
