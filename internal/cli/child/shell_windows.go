package child

import (
	"context"
	"os/exec"
	"syscall"
)

// shellCommand writes the command line itself, since cmd.exe does not read Go's quoting.
func shellCommand(ctx context.Context, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "cmd.exe")
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /d /s /c "` + script + `"`, CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
	return cmd
}

func killRest(int) {}
