//go:build unix

package child

import (
	"os"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A shell knows one process group for a job: ours, with any script or pipeline that we are part of.
// This file makes the command's group act as part of it. The terminal goes to whichever of the two
// needs it, and they stop and go on together. A stopped process renews no lease, so the command is
// always stopped first, and by SIGSTOP, which it cannot ignore.

// settleTime is what a program gets between SIGTSTP and SIGSTOP to put the terminal in order.
const settleTime = 100 * time.Millisecond

// stops delivers SIGTSTP, SIGTTIN and SIGTTOU.
var stops = make(chan os.Signal, 3)

// stopsIgnored says that we started with SIGTSTP ignored, as inside $(...), where no shell could resume us.
var stopsIgnored = isIgnored(unix.SIGTSTP)

// takeStops leaves the reading of stops to its caller until done closes.
func takeStops(done <-chan struct{}) { catchStops() <- done }

// catchStops starts what obeys stops while no command runs. It lasts as long as
// the process, because Go cannot give a caught stop signal its default action back.
var catchStops = sync.OnceValue(func() chan<- <-chan struct{} {
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	signal.Notify(stops, unix.SIGTTIN, unix.SIGTTOU)
	if !stopsIgnored {
		signal.Notify(stops, unix.SIGTSTP)
	}
	commands := make(chan (<-chan struct{}))
	go func() {
		for {
			select {
			case done := <-commands:
				<-done
			case s := <-stops:
				if !stopsIgnored && (s == unix.SIGTSTP || !tty().isOurs()) {
					raise(s.(unix.Signal))
				}
			}
		}
	}()
	return commands
})

// jobControl is a group's share in its job.
type jobControl struct {
	wantsTerminal, hasTerminal bool
	// modes are the terminal's from before the command, if it had the terminal from the start.
	modes *unix.Termios
	// stopping is the signal that the job is stopping for, or 0.
	stopping unix.Signal
	// settled fires when it is time to stop, and stopRefused if no SIGCONT shows that we did.
	settled, stopRefused <-chan time.Time
}

// followStop acts on a stop of the command.
func (g *group) followStop(cause unix.Signal) {
	needsTerminal := cause == unix.SIGTTIN || cause == unix.SIGTTOU
	switch {
	case g.stopping != 0 || tty() == nil:
		return
	case cause == unix.SIGSTOP && !g.hasTerminal:
		return // Somebody paused it. With the terminal, this is how top and nano answer Ctrl-Z.
	case needsTerminal:
		if g.wantsTerminal = true; g.offerTerminal() {
			g.send(unix.SIGCONT)
			return
		}
	default:
		cause = unix.SIGTSTP
		time.Sleep(settleTime)
	}
	g.stopping = cause
	if stopsIgnored {
		g.stopRefused = time.After(settleTime)
		return
	}
	g.send(unix.SIGSTOP)
	g.takeTerminal()
	_ = unix.Kill(0, cause) // Our own copy comes to askedToStop.
}

// askedToStop acts on a stop signal for our own group.
func (g *group) askedToStop(cause unix.Signal) {
	switch {
	case cause != unix.SIGTSTP && (tty().belongsTo(g.id) || tty().isOurs()):
		// The job is in the foreground, and a pager in it needs the terminal back.
		g.takeTerminal()
		_ = unix.Kill(0, unix.SIGCONT)
	case stopsIgnored || g.settled != nil || g.stopRefused != nil:
	case g.stopping != 0:
		g.suspend()
	default:
		g.stopping, g.settled = cause, time.After(settleTime)
		g.send(unix.SIGTSTP)
	}
}

// suspend stops the command and then this process, and returns when this process goes on.
func (g *group) suspend() {
	g.send(unix.SIGSTOP)
	g.takeTerminal()
	raise(g.stopping)
	g.settled, g.stopRefused = nil, time.After(signalWait)
}

// resume lets the command go on, unless its time ran out meanwhile.
func (g *group) resume() {
	if g.stopping != 0 && g.wantsTerminal && !g.exited {
		g.offerTerminal()
	}
	g.stopping, g.settled, g.stopRefused = 0, nil, nil
	if g.overdue() {
		g.kill()
	}
	g.send(unix.SIGCONT)
}

// carryOn follows a stop that was dropped, as it is where no shell could undo it.
// A command that waits for the terminal would wait for ever, so it is hung up on.
func (g *group) carryOn() {
	if g.stopping != unix.SIGTSTP && !tty().isOurs() {
		g.send(unix.SIGHUP)
	}
	g.resume()
}

// returnStops hands back a stop that the command's end overtook.
func (g *group) returnStops() {
	if g.settled != nil {
		select {
		case stops <- g.stopping:
		default:
		}
	}
}

// offerTerminal gives the command the terminal, if the job has it.
func (g *group) offerTerminal() bool {
	if tty().isOurs() {
		tty().giveTo(g.id)
	}
	g.hasTerminal = tty().belongsTo(g.id)
	return g.hasTerminal
}

func (g *group) takeTerminal() {
	if g.hasTerminal = false; tty().belongsTo(g.id) {
		tty().giveTo(ownGroup())
	}
}
