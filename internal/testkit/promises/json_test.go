//go:build promises

package promises

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// values returns the JSON values that text starts with.
func values(text string) (all []any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	for {
		var value any
		if decoder.Decode(&value) != nil {
			return all
		}
		all = append(all, value)
	}
}

// field returns the text of a field, such as "lease.id", of a JSON object.
func field(t *testing.T, text, path string) string {
	t.Helper()
	var value any
	if all := values(text); len(all) > 0 {
		value = all[0]
	}
	for name := range strings.SplitSeq(path, ".") {
		object, _ := value.(map[string]any)
		if value = object[name]; value == nil {
			t.Fatalf("no field %s in %s", path, text)
		}
	}
	return fmt.Sprint(value)
}

// A comparison finds what a release's JSON has and the tree's lacks. New fields
// are always allowed.
type comparison struct {
	// exact wants equal values, in the same order. Otherwise text may differ in
	// its IDs and digits, numbers by less than a change of unit, and lists may grow.
	exact bool
	// free names the fields that only have to keep their JSON kind.
	free []string
	// running names the numbers that are never exact.
	running []string
}

func (c comparison) checkAnswers(t *testing.T, old, current []answer) {
	t.Helper()
	if len(old) != len(current) {
		t.Fatalf("the release gave %d answers, and the tree %d", len(old), len(current))
	}
	for i := range old {
		for _, loss := range c.losses("", values(old[i].text), values(current[i].text)) {
			t.Errorf("%s: %s", old[i].question, loss)
		}
	}
}

var idsAndDigits = regexp.MustCompile(`[0-9a-f-]{32,}|[0-9]+`)

func (c comparison) losses(path string, old, current any) (found []string) {
	changed := []string{fmt.Sprintf("%s was %v (%T), and is %v (%T)", path, old, old, current, current)}
	name := path[strings.LastIndex(path, ".")+1:]
	if fmt.Sprintf("%T", old) != fmt.Sprintf("%T", current) {
		return changed
	}
	if slices.Contains(c.free, name) && isScalar(old) {
		return nil
	}
	switch old := old.(type) {
	case map[string]any:
		for key, value := range old {
			if now, ok := current.(map[string]any)[key]; ok {
				found = append(found, c.losses(path+"."+key, value, now)...)
			} else {
				found = append(found, path+"."+key+" is gone")
			}
		}
		return found
	case []any:
		list := current.([]any)
		if len(list) < len(old) || c.exact && len(list) > len(old) {
			return changed
		}
		for i, element := range old {
			keeps := func(other any) bool { return c.losses(path, element, other) == nil }
			if c.exact || !slices.ContainsFunc(list, keeps) {
				found = append(found, c.losses(path, element, list[i])...)
			}
		}
		return found
	case json.Number:
		was, _ := old.Float64()
		is, _ := current.(json.Number).Float64()
		if (!c.exact || slices.Contains(c.running, name)) && is > was/10 && is < was*10 {
			return nil
		}
	case string:
		if !c.exact && idsAndDigits.ReplaceAllString(old, "0") == idsAndDigits.ReplaceAllString(current.(string), "0") {
			return nil
		}
	}
	if old != current {
		return changed
	}
	return nil
}

func isScalar(value any) bool {
	switch value.(type) {
	case map[string]any, []any:
		return false
	}
	return true
}
