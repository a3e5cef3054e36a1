package child

import "golang.org/x/sys/unix"

// isIgnored is signal.Ignored for the stop signals, which Go does not look at when it starts.
func isIgnored(s unix.Signal) bool {
	self, err := unix.SysctlKinfoProc("kern.proc.pid", unix.Getpid())
	return err == nil && self.Proc.P_sigignore&(1<<(s-1)) != 0
}
