//go:build !unix

package proc

import (
	"errors"
	"os/exec"
	"testing"
)

var errNotUnix = errors.New("tests of real processes need a Unix system")

func needUnix(t testing.TB) { t.Skip(errNotUnix) }

func guard(*exec.Cmd) (release func(), err error) { return nil, errNotUnix }

func lock(string) (unlock func(), err error) { return nil, errNotUnix }
