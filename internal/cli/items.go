package cli

import (
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

// plainAttributes is the tuple type of attributes that are given without one.
const plainAttributes = "Attr"

func (o *output) items(items ...lookup.Item) error {
	return printList(o, items, []string{"TYPE", "NAME", "ADDRESS", "ID", "ATTRIBUTES"}, itemRow)
}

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
	if tupleType == plainAttributes {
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
	var template lookup.Template
	typ, conditions, err := parseQuery(args)
	if err != nil {
		return template, err
	}
	if typ != "" {
		template = lookup.Type(typ)
	}
	template = template.And(conditions...)
	if id != "" {
		var parsed uuid.UUID
		if parsed, err = parseID(id); err != nil {
			return template, err
		}
		template = template.WithID(parsed)
	}
	return template, template.Err()
}

// itemWords is itemRow for a line that has no columns to keep.
func itemWords(item lookup.Item) []string {
	return slices.DeleteFunc(itemRow(item), func(word string) bool { return word == "" })
}
