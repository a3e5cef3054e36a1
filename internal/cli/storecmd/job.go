package storecmd

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"sync"

	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/child"
	"github.com/djinn/djinn/internal/cli/config"
)

// A job is a child that is given its input, and whose last line may be kept.
type job struct {
	*child.Process
	input  *os.File
	stderr *child.Tail // nil if the child writes straight to our stderr
	// lastErrors is the end of the child's stderr, once it has finished.
	lastErrors string
	copying    sync.WaitGroup

	// output is nil if the child writes straight to our stdout. Something that the
	// child left running may keep that pipe open, so endMark is written to end the reading.
	output   *os.File
	endMark  string
	lastLine []byte
	heldBack bool // the last line may be the result, and so has not passed through
	readErr  error
	dropped  bool // a line could not pass through
}

// startJob starts command. With keepLastLine, the earlier lines pass through to our stdout.
// If our stderr is a terminal, the command has it to itself, unless its errors are needed.
func startJob(command child.Command, input []byte, keepLastLine, errorsNeeded bool) (_ *job, err error) {
	j := &job{endMark: rand.Text()}
	if command.Stdin, j.input, err = os.Pipe(); err != nil {
		return nil, err
	}
	defer command.Stdin.Close()
	defer func() {
		if err != nil {
			j.closePipes()
		}
	}()
	if !cli.IsTerminal(os.Stderr) {
		if j.stderr, err = child.StartTail(); err != nil {
			return nil, err
		}
	} else if errorsNeeded {
		j.stderr, _ = child.StartTerminalTail() // Where there is no pseudo-terminal, the user still sees them.
	}
	if j.stderr != nil {
		if command.Stderr = j.stderr.Input; outputsShareALog() {
			command.Stdout = j.stderr.Input // Two pipes would mix up the order.
		}
	}
	j.copying.Go(func() {
		_, _ = j.input.Write(input) // a child need not read it
		_ = j.input.Close()
	})
	if keepLastLine {
		var printed *os.File
		if printed, j.output, err = os.Pipe(); err != nil {
			return nil, err
		}
		command.Stdout = j.output
		j.copying.Go(func() { j.read(printed) })
	}
	j.Process, err = child.Start(command)
	return j, err
}

// outputsShareALog reports whether our stdout and stderr are one file, pipe or socket.
func outputsShareALog() bool {
	stdout, outErr := os.Stdout.Stat()
	stderr, errErr := os.Stderr.Stat()
	return outErr == nil && errErr == nil && os.SameFile(stdout, stderr) && stdout.Mode()&os.ModeDevice == 0
}

func (j *job) read(printed *os.File) {
	defer printed.Close()
	for line, err := range config.Lines(printed) {
		if j.readErr = err; err != nil || string(line.Text) == j.endMark {
			return
		}
		if j.heldBack {
			j.passLastLine()
		}
		if j.lastLine, j.heldBack = line.Text, bytes.HasPrefix(line.Text, []byte("{")); !j.heldBack {
			j.passLastLine()
		}
	}
}

func (j *job) passLastLine() {
	if _, err := fmt.Printf("%s\n", j.lastLine); err != nil {
		j.dropped = true
	}
}

// finish waits for the child, and returns its last line that is not blank, or why it failed.
func (j *job) finish() (lastLine []byte, err error) {
	status := j.Wait().Status
	j.closePipes()
	if status != 0 && j.heldBack {
		j.passLastLine() // It may say what went wrong.
	}
	switch {
	case j.readErr != nil:
		return nil, fmt.Errorf("the command's output: %w", j.readErr)
	case status != 0:
		return nil, fmt.Errorf("exit status %d", status)
	}
	return j.lastLine, nil
}

func (j *job) closePipes() {
	_ = j.input.Close()
	if j.output != nil {
		_, _ = j.output.WriteString("\n" + j.endMark + "\n") // fails only if the reading has ended
		_ = j.output.Close()
	}
	if j.copying.Wait(); j.stderr != nil {
		var dropped bool
		j.lastErrors, dropped = j.stderr.Finish()
		j.dropped = j.dropped || dropped
	}
}
