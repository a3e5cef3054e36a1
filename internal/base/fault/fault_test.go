package fault_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/djinn/djinn/internal/base/fault"
)

func TestErrorsKeepTheirIdentityAndText(t *testing.T) {
	kinds := []error{fault.ErrInvalid, fault.ErrLimit, fault.ErrDenied, context.Canceled, context.DeadlineExceeded}
	for _, c := range []struct {
		err  error
		text string
		is   []error
	}{
		{io.EOF, "EOF", nil},
		{fault.Invalidf("bad %s", "port"), "bad port", kinds[:1]},
		{fault.Limit("item size", 9, 8), "item size limit exceeded: 9, at most 8", kinds[1:2]},
		{fmt.Errorf("call: %w", fault.New("denied", "no")), "call: no", kinds[2:3]},
		{fault.Errorf(fault.ErrDenied, "late: %w", context.Canceled), "late: context canceled", kinds[2:4]},
		{errors.Join(context.DeadlineExceeded, fault.ErrInvalid), "context deadline exceeded\ninvalid input", []error{kinds[0], kinds[4]}},
	} {
		err := c.err
		for hops := range 3 {
			for _, kind := range kinds {
				if got := errors.Is(err, kind); got != slices.Contains(c.is, kind) || err.Error() != c.text {
					t.Errorf("%q after %d hops: %q, and Is(%q) = %t", c.text, hops, err, kind, got)
				}
			}
			err = fault.Restore(fault.Codes(err), err.Error())
		}
	}
}

func TestErrorsWithoutCodesDoNotMatchEachOther(t *testing.T) {
	if errors.Is(fault.Restore(nil, "a"), fault.Restore(nil, "a")) || errors.Is(fault.Restore([]string{""}, "a"), io.EOF) {
		t.Error("they match")
	}
}
