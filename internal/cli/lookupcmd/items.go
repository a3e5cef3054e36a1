package lookupcmd

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

func itemRow(item lookup.Item) []string {
	return []string{strings.Join(item.Types, ","), item.Name, bestAddr(item), item.ID.String(), attributeText(item)}
}

// bestAddr is the address to dial from this machine, or "" if item has none.
func bestAddr(item lookup.Item) string {
	if addrs := item.Addrs(""); len(addrs) > 0 {
		return addrs[0]
	}
	return ""
}

// attributeText spells attributes much as register takes them.
func attributeText(item lookup.Item) string {
	var words []string
	for _, attribute := range item.Attributes {
		for field, value := range attribute.Fields() {
			words = append(words, fieldPath(attribute.Type(), field)+"="+valueText(value))
		}
	}
	return strings.Join(words, " ")
}

func fieldPath(tupleType, field string) string {
	if tupleType == shape.PlainAttributes {
		return field
	}
	return tupleType + "." + field
}

func valueText(value tuple.Value) string {
	if text, ok := value.Text(); ok && (text == "" || strings.ContainsAny(text, ` "`)) {
		return strconv.Quote(text)
	}
	return value.String()
}

// itemTemplate reads the arguments [TYPE] [COND]..., and an ID that may be empty.
func itemTemplate(args []string, id string) (lookup.Template, error) {
	query, err := cli.ParseQuery(args)
	template := query.Items()
	if err == nil && id != "" {
		var parsed uuid.UUID
		parsed, err = parseID(id)
		template = template.WithID(parsed)
	}
	return template, cmp.Or(err, template.Err())
}

func parseID(text string) (uuid.UUID, error) {
	id, err := uuid.Parse(text)
	if err != nil || id == uuid.Nil {
		return id, fault.Invalidf("%q is not an ID: give a whole UUID, as djinn find shows them", text)
	}
	return id, nil
}

// itemWords is itemRow for a line that has no columns to keep.
func itemWords(item lookup.Item) []string {
	return slices.DeleteFunc(itemRow(item), func(word string) bool { return word == "" })
}
