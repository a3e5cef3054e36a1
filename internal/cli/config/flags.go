package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/djinn/djinn/internal/base/fault"
)

// Variable returns the name of a flag's variable: DJINN_KEY_FILE for key-file.
func Variable(flag string) string {
	return "DJINN_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// FromEnvironment sets each flag that is still unset from its variable. Lists
// are comma-separated, and an empty variable counts as none.
func FromEnvironment(flags ...*pflag.Flag) error {
	for _, flag := range flags {
		value := strings.TrimSpace(os.Getenv(Variable(flag.Name)))
		if flag.Changed || value == "" {
			continue
		}
		values := []string{value}
		if isList(flag) {
			values = SplitList(value)
		}
		if err := set(flag, values); err != nil {
			return fault.Invalidf("%s: %w", Variable(flag.Name), err)
		}
	}
	return nil
}

// SplitList splits text at commas, dropping spaces around the elements and empty ones.
func SplitList(text string) (elements []string) {
	for element := range strings.SplitSeq(text, ",") {
		if element = strings.TrimSpace(element); element != "" {
			elements = append(elements, element)
		}
	}
	return elements
}

// Fill sets each flag that is still unset from the key of the same name. If
// the flag's usage calls its value `FILE` or `DIR`, a relative path starts
// from the directory of t's file.
func (t *Table) Fill(flags ...*pflag.Flag) error {
	var errs []error
	for _, flag := range flags {
		if !flag.Changed && t.values[flag.Name] != nil {
			errs = append(errs, t.fill(flag))
		}
	}
	return errors.Join(errs...)
}

func (t *Table) fill(flag *pflag.Flag) error {
	values, err := t.Strings(flag.Name)
	if err != nil {
		return err
	}
	if len(values) != 1 && !isList(flag) {
		return t.Errorf(flag.Name, "%s takes one value, not a list", flag.Name)
	}
	if placeholder, _ := pflag.UnquoteUsage(flag); placeholder == "FILE" || placeholder == "DIR" {
		for i, path := range values {
			if values[i], err = t.resolve(path); err != nil {
				return t.Errorf(flag.Name, "%s: %w", flag.Name, err)
			}
		}
	}
	if err := set(flag, values); err != nil {
		return t.Errorf(flag.Name, "%s: %w", flag.Name, err)
	}
	return nil
}

// resolve reads a path as a shell in the file's directory would.
func (t *Table) resolve(path string) (string, error) {
	switch {
	case path == "~" || strings.HasPrefix(path, "~/"):
		home, err := os.UserHomeDir()
		return filepath.Join(home, path[1:]), err
	case path == "" || filepath.IsAbs(path):
		return path, nil
	}
	return filepath.Join(filepath.Dir(t.file), path), nil
}

func isList(flag *pflag.Flag) bool {
	kind := flag.Value.Type()
	return strings.HasSuffix(kind, "Slice") || strings.HasSuffix(kind, "Array")
}

func set(flag *pflag.Flag, values []string) error {
	for _, value := range values {
		if err := flag.Value.Set(value); err != nil && flag.Value.Type() == "bool" {
			return fmt.Errorf("%q is neither true nor false", value)
		} else if err != nil {
			return err
		}
		flag.Changed = true
	}
	return nil
}
