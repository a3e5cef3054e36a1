package cli

import (
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/djinn/djinn/internal/base/duration"
	"github.com/djinn/djinn/internal/cli/config"
	"github.com/djinn/djinn/leasing"
)

// A flagValue is a flag that is checked as it is set, so that an error can say where the value came from.
type flagValue[T any] struct {
	target *T
	// kind names the value in help. One that ends in "Slice" may be a list in a variable or a file.
	kind  string
	parse func(string) (T, error)
}

func (v flagValue[T]) Set(text string) (err error) {
	*v.target, err = v.parse(text)
	return err
}

func (v flagValue[T]) Type() string { return v.kind }

// String gives "0" or "" for a default that help should leave out.
func (v flagValue[T]) String() string {
	switch value := any(*v.target); value {
	case time.Duration(0):
		return "0"
	case forever:
		return "forever"
	default:
		if list, ok := value.([]string); ok {
			return strings.Join(list, ",")
		}
		return fmt.Sprint(value)
	}
}

// Text is a flag whose value must pass check.
func Text(target *string, check func(string) error) pflag.Value {
	return flagValue[string]{target, "string", func(text string) (string, error) { return text, check(text) }}
}

// List is a flag that can be repeated or hold commas. Its check may be nil.
func List(target *[]string, check func(string) error) pflag.Value {
	return flagValue[[]string]{target, "stringSlice", func(text string) ([]string, error) {
		elements := config.SplitList(text)
		if len(elements) == 0 {
			return nil, errors.New("the value is empty")
		}
		for _, element := range elements {
			if check != nil {
				if err := check(element); err != nil {
					return nil, err
				}
			}
		}
		return append(*target, elements...), nil
	}}
}

// Count is a flag that takes a whole number above zero.
func Count(target *int) pflag.Value {
	return flagValue[int]{target, "N", func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 {
			return 0, fmt.Errorf("%q is not a whole number above 0", text)
		}
		return n, nil
	}}
}

// Limit is a Count that also takes 0, for the default.
func Limit(target *int) pflag.Value {
	return flagValue[int]{target, "N", func(text string) (int, error) {
		n, err := strconv.ParseInt(text, 0, strconv.IntSize)
		if err != nil || n < 0 {
			return 0, fmt.Errorf("%q is not a whole number from 0 to %d", text, math.MaxInt)
		}
		return int(n), nil
	}}
}

// Size is a flag that takes a number of bytes, bare or with a unit. Zero is for the default.
func Size[T int | int64](target *T) pflag.Value {
	return flagValue[T]{target, "SIZE", func(text string) (T, error) {
		n, err := strconv.ParseUint(strings.TrimPrefix(text, "+"), 0, 64)
		if err != nil {
			n, err = humanize.ParseBytes(text)
		}
		switch {
		case err != nil || strings.Contains(text, ","): // In "1,5GB" the comma would be dropped.
			return 0, fmt.Errorf("%q is not a size such as 500000, 64MiB or 1.5GB", text)
		case T(n) < 0 || uint64(T(n)) != n:
			return 0, fmt.Errorf("%s is more than a %d-bit program can hold", text, strconv.IntSize)
		}
		return T(n), nil
	}}
}

// Port is a flag that takes a port number.
func Port(target *uint16) pflag.Value {
	return flagValue[uint16]{target, "port", func(text string) (uint16, error) {
		n, err := strconv.ParseUint(text, 10, 16)
		if err != nil || n == 0 {
			return 0, fmt.Errorf("%q is not a port, from 1 to 65535", text)
		}
		return uint16(n), nil
	}}
}

// forever is the duration that users spell "forever".
const forever = leasing.Forever

// minLease is the shortest lease that can be renewed in time.
const minLease = 100 * time.Millisecond

// Duration is a flag that takes a duration that is not negative, or "forever".
func Duration(target *time.Duration, initial time.Duration) pflag.Value {
	return durationIn(target, initial, 0, forever)
}

// Lease is a Duration that is long enough to be renewed.
func Lease(target *time.Duration, initial time.Duration) pflag.Value {
	return durationIn(target, initial, minLease, forever)
}

// HolderLease is a Lease that must have an end, since only its running out can take it from a dead holder.
func HolderLease(target *time.Duration) pflag.Value {
	return durationIn(target, leasing.DefaultTerm, minLease, forever-1)
}

func durationIn(target *time.Duration, initial, least, most time.Duration) pflag.Value {
	*target = initial
	return flagValue[time.Duration]{target, "duration", func(text string) (time.Duration, error) {
		d, ok := duration.Parse(text)
		if text == "forever" {
			d, ok = forever, true
		}
		switch {
		case !ok || d < 0:
			return 0, fmt.Errorf("%q is not a duration such as 500ms, 10s, 2m, 1h, 3d or forever", text)
		case d < least:
			return 0, fmt.Errorf("a lease of %s is too short: the least is %v", text, least)
		case d > most:
			return 0, errors.New("it would never be free again if this process died; a shorter lease is renewed for as long as the command runs")
		}
		return d, nil
	}}
}

// CheckDialable accepts HOST:PORT that another machine could dial.
func CheckDialable(addr string) error {
	host, port, err := net.SplitHostPort(addr)
	if n, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil || n == 0 || host == "" {
		return fmt.Errorf("%q is not HOST:PORT", addr)
	}
	if net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("nobody can dial %s; to give out all of this machine's addresses, advertise none", host)
	}
	return nil
}
