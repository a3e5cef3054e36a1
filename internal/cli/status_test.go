package cli

import (
	"errors"
	"testing"

	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

func TestARefusalOutranksTheOutageThatItCauses(t *testing.T) {
	if got := StatusOf(errors.Join(lookup.ErrNoRegistrar, remote.ErrDenied)); got != StatusDenied {
		t.Errorf("status %d", got)
	}
}
