package lookupcmd

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/pflag"

	"github.com/djinn/djinn/internal/cli/config"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/tuple"
)

// CountServices checks a file of services, and counts them.
func CountServices(file *config.Table) (int, error) {
	services, err := readServices(file)
	return len(services), err
}

// readServices reads the [[service]] tables of file, and reports every one that is wrong.
func readServices(file *config.Table) ([]service, error) {
	if err := file.Only("service"); err != nil {
		return nil, errors.Join(err, errors.New("each service starts with a line [[service]]"))
	}
	tables, err := file.Tables("service")
	if err != nil {
		return nil, err
	}
	if file.Value("service") == nil {
		// A file that is caught empty while an editor saves it must not deregister everything.
		return nil, file.Errorf("", "there is no [[service]]; to register none, write service = []")
	}
	var services []service
	var errs []error
	firstAt := map[string]int{}
	for _, table := range tables {
		s, err := readService(table)
		if line, seen := firstAt[s.identity()]; err == nil && seen {
			err = table.Errorf("", "this is the same service as on line %d: give each a name of its own", line)
		} else if err == nil {
			firstAt[s.identity()] = table.Line()
		}
		services, errs = append(services, s), append(errs, err)
	}
	return services, errors.Join(errs...)
}

func readService(table *config.Table) (s service, err error) {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.StringVar(&s.typ, "type", "", "")
	s.declare(set)
	keys := []string{"attributes"}
	var flags []*pflag.Flag
	set.VisitAll(func(flag *pflag.Flag) { flags, keys = append(flags, flag), append(keys, flag.Name) })
	if err := errors.Join(table.Only(keys...), table.Fill(flags...)); err != nil {
		return s, err
	}
	if s.typ == "" {
		return s, table.Errorf("type", `the service needs a type, as in type = "printer"`)
	}
	if s.attributes, err = readAttributes(table); err != nil {
		return s, err
	}
	if key, err := s.validate(); err != nil {
		return s, table.Errorf(key, "%w", err)
	}
	return s, nil
}

// readAttributes takes a table, or a list of the arguments that register takes.
func readAttributes(service *config.Table) ([]tuple.Tuple, error) {
	if table, ok := service.Table("attributes"); ok {
		return readAttributeTable(table)
	}
	args, err := service.Strings("attributes")
	if err != nil {
		return nil, err
	}
	attributes, err := tuple.ParseAttributes(args...)
	if err != nil {
		return nil, service.Errorf("attributes", "%w", err)
	}
	return attributes, nil
}

// readAttributeTable makes a tuple of each inner table, and one of the bare keys.
func readAttributeTable(table *config.Table) ([]tuple.Tuple, error) {
	byType := map[string]tuple.Tuple{}
	set := func(in *config.Table, key, typ, field string) error {
		one, err := tuple.New(typ, tuple.Fields{field: fieldValue(in.Value(key))})
		if err != nil {
			return in.Errorf(key, "%w", err)
		}
		if earlier, ok := byType[typ]; ok {
			one = earlier.Merge(one)
		}
		byType[typ] = one
		return nil
	}
	var errs []error
	for _, key := range table.Keys() {
		if inner, ok := table.Table(key); ok {
			for _, field := range inner.Keys() {
				errs = append(errs, set(inner, field, key, field))
			}
		} else if typ, field, dotted := strings.Cut(key, "."); dotted {
			errs = append(errs, set(table, key, typ, field))
		} else {
			errs = append(errs, set(table, key, shape.PlainAttributes, key))
		}
	}
	var attributes []tuple.Tuple
	for _, typ := range slices.Sorted(maps.Keys(byType)) {
		attributes = append(attributes, byType[typ])
	}
	return attributes, errors.Join(errs...)
}

// fieldValue makes text of TOML's dates and times that have no zone, and so name no instant.
func fieldValue(value any) any {
	switch value.(type) {
	case toml.LocalDate, toml.LocalTime, toml.LocalDateTime:
		return fmt.Sprint(value)
	}
	return value
}
