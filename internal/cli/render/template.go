// Package render fills Go templates from lookups and values, and keeps a file current with the result.
package render

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"text/template"

	"github.com/djinn/djinn/internal/base/display"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/lazy"
	"github.com/djinn/djinn/lookup"
)

func parse(name, text string, more template.FuncMap) (*template.Template, error) {
	all := functions()
	maps.Copy(all, more)
	t, err := template.New(name).Option("missingkey=error").Funcs(all).Parse(text)
	if err != nil && strings.HasSuffix(err.Error(), "not defined") {
		return nil, fault.Invalidf("%w\nbeside Go's own, the functions are %s", explain(err), strings.Join(slices.Sorted(maps.Keys(all)), ", "))
	}
	return t, explain(err)
}

// templateNoise is what text/template says of itself.
var templateNoise = lazy.Regexp(`^template: |executing "(?:[^"\\]|\\.)*" |error calling \w+: | in type render\.\w+`)

// explain rewords an error of text/template. One that has no kind of its own is the template's fault.
func explain(err error) error {
	if err == nil {
		return nil
	}
	message := templateNoise().ReplaceAllString(err.Error(), "")
	switch {
	case strings.Contains(err.Error(), "in type render.Item"):
		message += "\nan item has " + itemHelp
	case strings.Contains(err.Error(), "in type render.listedItem"):
		message += "\nan item has .Reserved " + itemHelp
	case strings.Contains(err.Error(), "in type render.goneItem"):
		message += "\nan item that is gone has .Gone .Reason .Detail " + itemHelp
	case strings.Contains(err.Error(), "in type render.nothing"):
		message += "\nthere is an item only inside a range, as in {{range find \"web\"}}{{.Addr}}{{end}}"
	case strings.Contains(message, "for comparison"):
		message += "\na field may be text or missing; a condition copes with that, as in .Matches \"ppm>=20\""
	case strings.Contains(message, "can't iterate"):
		message += "\na field may be one value or missing; list copes with that, as in {{range .Attr \"tags\" | list}}"
	case strings.Contains(message, "character constant"), strings.Contains(message, "U+201"):
		message += "\ntext in a template needs plain double quotes, as in .Attr \"ppm\""
	case strings.HasSuffix(message, "unexpected EOF"):
		message += "; an {{end}} is missing"
	}
	if len(fault.Codes(err)) == 0 {
		err = errors.Join(err, fault.ErrInvalid)
	}
	return fault.Errorf(err, "%s", message)
}

// nothing is the dot of a file's template.
type nothing struct{}

// A Format prints one item at a time.
type Format struct {
	template *template.Template
	// escaped pairs the JSON of each text that was escaped for the present item with that of the text as it was.
	escaped []string
}

// escape makes text harmless for a terminal.
func (f *Format) escape(text string) string {
	shown := display.Text(text)
	if shown != text {
		from, _ := asJSON(shown) // Text always has a JSON form.
		to, _ := asJSON(text)
		f.escaped = append(f.escaped, from, to)
	}
	return shown
}

// asJSON gives escaped text as it was, since JSON has escapes of its own.
func (f *Format) asJSON(value any) (string, error) {
	text, err := asJSON(value)
	return strings.NewReplacer(f.escaped...).Replace(text), err
}

var (
	actionOrEscape = lazy.Regexp(`(?s)\{\{.*?\}\}|\\[tn\\]`)
	escapes        = map[string]string{`\t`: "\t", `\n`: "\n", `\\`: `\`}
)

// ParseFormat reads a template from the command line, where \t and \n outside its actions are a tab and a new line.
func ParseFormat(text string) (*Format, error) {
	if !strings.Contains(text, "{{") {
		return nil, fault.Invalidf("the format %.64q has no action: write a Go template such as '{{.Name}} {{.Addr}}', or use --json", text)
	}
	f := new(Format)
	var err error
	f.template, err = parse("--format", actionOrEscape().ReplaceAllStringFunc(text, func(s string) string { return cmp.Or(escapes[s], s) }),
		template.FuncMap{"json": f.asJSON})
	return f, err
}

// Lines returns the text for each item, ending in a new line unless it is empty.
// An item's own text cannot add a line or a column, or steer a terminal.
func (f *Format) Lines(items []lookup.Item, holder HolderFunc) (string, error) {
	return lines(f, items, func(item lookup.Item) listedItem { return listedItem{newItem(item, f.escape), holder} })
}

// GoneLines is Lines for departures.
func (f *Format) GoneLines(events []lookup.PastEvent, holder HolderFunc) (string, error) {
	return lines(f, events, func(e lookup.PastEvent) goneItem {
		return goneItem{listedItem{newItem(e.Item, f.escape), holder}, localTime{e.Time.Local()}, display.Text(string(e.Reason)), e.Detail, e}
	})
}

func lines[T, Dot any](f *Format, values []T, dotOf func(T) Dot) (string, error) {
	var all strings.Builder
	for _, value := range values {
		f.escaped = nil
		if err := f.template.Execute(&all, dotOf(value)); err != nil {
			return "", explain(err)
		}
		if all.Len() > 0 && !strings.HasSuffix(all.String(), "\n") {
			all.WriteByte('\n')
		}
	}
	return all.String(), nil
}
