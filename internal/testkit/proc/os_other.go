//go:build !unix

package proc

import (
	"errors"
	"os/exec"
)

var errNotUnix = errors.New("tests of real processes need a Unix system")

func guard(*exec.Cmd) (release func(), err error) { return nil, errNotUnix }

func lock(string) (unlock func(), err error) { return nil, errNotUnix }
