//go:build !linux

package child

import (
	"errors"
	"os"
)

func openTerminal() (master, slave *os.File, err error) { return nil, nil, errors.ErrUnsupported }
