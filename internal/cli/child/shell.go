package child

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"runtime"
	"time"
)

// outputWait is how long Shell waits for output from what a script left running.
const outputWait = 100 * time.Millisecond

// Shell runs a line of the system's shell in dir, away from the terminal and from this process's
// signals, so any number may run beside a [Process]. On Unix, all that it started is killed when it exits or ctx ends.
func Shell(ctx context.Context, script, dir string, output io.Writer) error {
	runtime.LockOSThread() // as in Process.run
	defer runtime.UnlockOSThread()
	cmd := shellCommand(ctx, script)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, output, output, outputWait
	if err := cmd.Start(); err != nil {
		return err
	}
	defer killRest(cmd.Process.Pid)
	if err := cmd.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return nil
}
