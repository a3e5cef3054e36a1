package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/cli/config"
	"github.com/djinn/djinn/leasing"
)

// A listValue is a flag that can be repeated or hold commas. Its check may be nil.
type listValue struct {
	list  *[]string
	check func(string) error
}

func (v *listValue) Set(text string) error {
	elements := config.SplitList(text)
	if len(elements) == 0 {
		return errors.New("the value is empty")
	}
	for _, element := range elements {
		if v.check != nil {
			if err := v.check(element); err != nil {
				return err
			}
		}
	}
	*v.list = append(*v.list, elements...)
	return nil
}

func (v *listValue) String() string { return strings.Join(*v.list, ",") }
func (*listValue) Type() string     { return "stringSlice" }

// A textValue is a flag whose value is checked as it is set, so that an error can say where it came from.
type textValue struct {
	text  *string
	check func(string) error
}

func (v *textValue) Set(text string) error {
	*v.text = text
	return v.check(text)
}

func (v *textValue) String() string { return *v.text }
func (*textValue) Type() string     { return "string" }

// checkListen accepts HOST:PORT, where the host may be empty and the port 0.
func checkListen(addr string) error {
	_, port, err := net.SplitHostPort(addr)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		return fmt.Errorf("%q is not HOST:PORT or :PORT", addr)
	}
	return nil
}

// checkDialable accepts HOST:PORT that another machine could dial.
func checkDialable(addr string) error {
	host, port, err := net.SplitHostPort(addr)
	if n, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil || n == 0 || host == "" {
		return fmt.Errorf("%q is not HOST:PORT", addr)
	}
	if net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("nobody can dial %s; to give out all of this machine's addresses, advertise none", host)
	}
	return nil
}

// A countValue is a flag that takes a whole number above zero.
type countValue int

func (v *countValue) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return fmt.Errorf("%q is not a whole number above 0", text)
	}
	*v = countValue(n)
	return nil
}

func (v *countValue) String() string { return strconv.Itoa(int(*v)) }
func (*countValue) Type() string     { return "N" }

// forever is the duration that users spell "forever".
const forever = leasing.Forever

// A durationValue is a flag that takes a duration that is not negative, or "forever".
type durationValue time.Duration

func newDuration(target *time.Duration, initial time.Duration) *durationValue {
	*target = initial
	return (*durationValue)(target)
}

func (v *durationValue) Set(text string) error {
	d, err := time.ParseDuration(text)
	if text == "forever" {
		d, err = forever, nil
	}
	if err != nil || d < 0 {
		return fmt.Errorf("%q is not a duration such as 500ms, 10s, 2m, 1h or forever", text)
	}
	*v = durationValue(d)
	return nil
}

func (v *durationValue) String() string {
	switch d := time.Duration(*v); d {
	case 0:
		return "0" // which help leaves out
	case forever:
		return "forever"
	default:
		return d.String()
	}
}

func (*durationValue) Type() string { return "duration" }

// minLease is the shortest lease that can be renewed in time.
const minLease = 100 * time.Millisecond

// A leaseValue is a durationValue for a lease that this process will renew.
type leaseValue struct{ *durationValue }

func newLease(target *time.Duration, initial time.Duration) leaseValue {
	return leaseValue{newDuration(target, initial)}
}

func (v leaseValue) Set(text string) error {
	if err := v.durationValue.Set(text); err != nil {
		return err
	}
	if time.Duration(*v.durationValue) < minLease {
		return fmt.Errorf("a lease of %s is too short: the least is %v", text, minLease)
	}
	return nil
}

// within is context.WithTimeout for a duration that may be forever.
func within(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	if d == forever {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, d)
}
