//go:build !unix

package servercmd

import "os"

func polledStdin() *os.File { return os.Stdin }
