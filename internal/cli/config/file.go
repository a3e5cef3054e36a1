// Package config reads what people write by hand: TOML files, variables and
// JSON Lines. Every error says where the fault is.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/suggest"
)

// MaxFileSize bounds a TOML file or a template, in bytes.
const MaxFileSize = 4 << 20

// asUTF8 honours and drops a byte order mark.
func asUTF8(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// A Table is a TOML table that knows where its keys were written.
type Table struct {
	file   string
	values map[string]any
	place  *place
}

// ReadText reads a file that a person wrote, as UTF-8 with no byte order mark.
func ReadText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fault.Invalidf("%w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(asUTF8(file), MaxFileSize+1))
	if err != nil {
		return nil, fault.Invalidf("%w", err)
	}
	if len(data) > MaxFileSize {
		return nil, fault.Errorf(fault.ErrLimit, "%s: file size is over the limit of %d bytes", path, MaxFileSize)
	}
	return data, nil
}

// Load reads the TOML file at path.
func Load(path string) (*Table, error) {
	data, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	table := &Table{file: path}
	if err := toml.Unmarshal(data, &table.values); err != nil {
		return nil, syntaxError(path, string(data), err)
	}
	table.place = locate(data)
	return table, nil
}

// lookalikes come with text that was pasted: a space that does not break, curly quotes, a lone CR.
const lookalikes = "\u00a0\u2018\u2019\u201c\u201d\r"

func syntaxError(path, text string, err error) error {
	message := strings.TrimPrefix(err.Error(), "toml: ")
	syntax, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return fault.Invalidf("%s: %s", path, message)
	}
	number, _ := syntax.Position()
	line := strings.TrimSpace(strings.Split(text, "\n")[number-1])
	if at := strings.IndexAny(line, lookalikes); at >= 0 {
		lookalike, _ := utf8.DecodeRuneInString(line[at:])
		message += fmt.Sprintf("\nthe line holds %U, where TOML may need a plain space, quote or line end", lookalike)
	} else if strings.Contains(message, "escape") && strings.Contains(line, `\`) {
		message += "\ntext with backslashes needs single quotes, as in 'C:\\djinn'"
	} else if key, value, ok := strings.Cut(line, "="); ok && value != "" && !strings.ContainsAny(line, `"'[{`) {
		message += fmt.Sprintf("\ntext needs quotes, as in %s = %.80q", strings.TrimSpace(key), strings.TrimSpace(value))
	}
	return fault.Invalidf("%s:%d: in `%.80s`: %s", path, number, line, message)
}

// Keys lists the keys in the order written.
func (t *Table) Keys() []string {
	return slices.SortedFunc(maps.Keys(t.values), func(a, b string) int {
		return cmp.Compare(t.place.at(a).offset, t.place.at(b).offset)
	})
}

// Value returns the value of key as go-toml decodes it, or nil.
func (t *Table) Value(key string) any { return t.values[key] }

// Line returns the line on which the table starts.
func (t *Table) Line() int { return t.place.line }

// Errorf reports bad input at the line of key, or of the table itself if it lacks key.
func (t *Table) Errorf(key, format string, args ...any) error {
	return fault.Invalidf("%s:%d: %w", t.file, t.place.at(key).line, fmt.Errorf(format, args...))
}

// Only reports every key that is not among known, with the one that was likely meant.
func (t *Table) Only(known ...string) error {
	var errs []error
	for _, key := range t.Keys() {
		if slices.Contains(known, key) {
			continue
		}
		if meant, ok := suggest.Closest(key, known); ok {
			errs = append(errs, t.Errorf(key, "unknown key %q; did you mean %q?", key, meant))
		} else {
			errs = append(errs, t.Errorf(key, "unknown key %q; the keys here are %s", key, strings.Join(known, ", ")))
		}
	}
	return errors.Join(errs...)
}

// Table returns the table under key, if there is one.
func (t *Table) Table(key string) (*Table, bool) {
	values, ok := t.values[key].(map[string]any)
	return &Table{t.file, values, t.place.at(key)}, ok
}

// Tables returns the tables written as [[key]], or the one written as [key].
func (t *Table) Tables(key string) ([]*Table, error) {
	if table, ok := t.Table(key); ok {
		return []*Table{table}, nil
	}
	var tables []*Table
	for i, element := range elements(t.values[key]) {
		values, ok := element.(map[string]any)
		if !ok {
			return nil, t.Errorf(key, "%s must be a table: start each one with [[%s]]", key, key)
		}
		tables = append(tables, &Table{t.file, values, t.place.at(key).at(strconv.Itoa(i))})
	}
	return tables, nil
}

// Strings returns the value of key, or each of its elements, as it would be typed on a command line.
func (t *Table) Strings(key string) ([]string, error) {
	var texts []string
	for _, element := range elements(t.values[key]) {
		switch element.(type) {
		case string, int64, bool:
			texts = append(texts, fmt.Sprint(element))
		default:
			return nil, t.Errorf(key, "%s must be text in quotes, a whole number, true or false", key)
		}
	}
	return texts, nil
}

func elements(value any) []any {
	if list, ok := value.([]any); ok || value == nil {
		return list
	}
	return []any{value}
}
