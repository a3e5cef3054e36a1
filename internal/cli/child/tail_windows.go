package child

import (
	"io"
	"os"
)

// drainAndLeave has nothing to do, since a command's children end when it does.
func drainAndLeave(io.Writer, *os.File) {}
