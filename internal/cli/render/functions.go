package render

import (
	"fmt"
	"os"
	"reflect"
	"strconv"
	"strings"
	"text/template"
	"unicode"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/display"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/gateway/shape"
)

// maxNginxWord leaves room in the 4,096 bytes that nginx reads as one word.
const maxNginxWord = 4000

// functions are those that every template has.
func functions() template.FuncMap {
	ofText := func(f func(string) string) func(any) string {
		return func(value any) string { return f(fmt.Sprint(value)) }
	}
	return template.FuncMap{
		"nginx": quoteNginx, "sh": quoteShell, "json": asJSON,
		"ident": ofText(identifier), "line": ofText(display.Text),
		"lower": ofText(strings.ToLower), "upper": ofText(strings.ToUpper),
		"int": asInt, "list": asList, "join": join, "default": orDefault, "env": os.Getenv,
	}
}

// quoteNginx returns one word of nginx's configuration. nginx has no escape for "$", which starts a
// variable even in quotes, and passes control characters on into headers, so those are spelled as in a URL.
func quoteNginx(value any) (string, error) {
	var word strings.Builder
	for _, b := range []byte(fmt.Sprint(value)) {
		switch {
		case b == '$' || b < ' ' || b == unicode.MaxASCII:
			fmt.Fprintf(&word, "%%%02X", b)
		case b == '"' || b == '\\':
			word.Write([]byte{'\\', b})
		default:
			word.WriteByte(b)
		}
	}
	if word.Len() > maxNginxWord {
		return "", fmt.Errorf("%w: %.32q...; to cut it, put printf \"%%.200v\" before nginx",
			fault.Limit("length of a word for nginx", word.Len(), maxNginxWord), word.String())
	}
	return `"` + word.String() + `"`, nil
}

// quoteShell returns one word of a POSIX shell. A NUL, which no word can hold, becomes U+FFFD.
func quoteShell(value any) string {
	return "'" + strings.NewReplacer("'", `'\''`, "\x00", "\ufffd").Replace(fmt.Sprint(value)) + "'"
}

func asJSON(value any) (string, error) {
	line, err := shape.Line(value)
	return strings.TrimSuffix(string(line), "\n"), err
}

// identifier keeps ASCII letters and digits, and puts "_" for anything else, or for nothing.
func identifier(text string) string {
	if text == "" {
		return "_"
	}
	return strings.Map(func(r rune) rune {
		if r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			return r
		}
		return '_'
	}, text)
}

// asInt returns the whole number that value spells. Anything else counts as missing.
func asInt(value any) any {
	if n, err := strconv.ParseInt(fmt.Sprint(value), 10, 64); err == nil {
		return n
	}
	return ""
}

// asList takes one value for a list of one, and a missing one for none, since a field may be a list on some devices only.
func asList(value any) []any {
	list := []any{}
	if elements := reflect.ValueOf(value); elements.Kind() == reflect.Slice {
		for _, element := range elements.Seq2() {
			list = append(list, element.Interface())
		}
	} else if !isMissing(value) {
		list = append(list, value)
	}
	return list
}

func join(separator string, list any) string {
	return strings.Join(collect.Map(asList(list), func(element any) string { return fmt.Sprint(element) }), separator)
}

func isMissing(value any) bool { return value == nil || value == "" }

// orDefault replaces only what is missing. Go's own "or" would replace 0 and false too.
func orDefault(fallback, value any) any {
	if isMissing(value) {
		return fallback
	}
	return value
}
