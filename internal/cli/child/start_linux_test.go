package child

import (
	"context"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"
	"time"
)

func TestAStopBetweenForkAndExecDoesNotHangTheStart(t *testing.T) {
	if os.Getenv("STOPS_ITS_GROUP") != "" {
		startAmidStops(t)
		return
	}
	for _, processors := range []string{"1", "4"} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		self := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
		self.Env = append(os.Environ(), "STOPS_ITS_GROUP=1", "GOMAXPROCS="+processors)
		self.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		if output, err := self.CombinedOutput(); err != nil {
			t.Errorf("with %s processors: %v\n%s", processors, err, output)
		}
	}
}

func startAmidStops(t *testing.T) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTSTP)
	stopper := exec.CommandContext(t.Context(), "sh", "-c", `trap '' TSTP; echo; while kill -s TSTP 0; do :; done`)
	stopper.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	ready, err := stopper.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := stopper.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = stopper.Wait() })
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	for range 50 {
		cmd := exec.Command("true")
		if err := new(group).start(cmd); err != nil {
			t.Fatal(err)
		}
		if err := cmd.Wait(); err != nil {
			t.Fatal(err)
		}
	}
}
