package remote

import (
	"errors"
	"sync"
)

// errReaderReplaced ends a goroutine's part in reading a connection, which goes on.
var errReaderReplaced = errors.New("another goroutine reads the connection")

// A readerLoan lends a connection's reader to a call, so that one which does not wait
// wakes no other goroutine. A nil loan is that of a call with a goroutine of its own.
type readerLoan struct {
	conn *serverConn

	mu            sync.Mutex
	kept, givenUp bool // at most one of them
}

// runOnReader runs a call at once. It returns errReaderReplaced if the call had to wait.
func (call *serverCall) runOnReader() error {
	call.reader = &readerLoan{conn: call.conn}
	call.ctx.reader = call.reader
	call.conn.link.loan.Store(call.reader)
	if call.runToEnd(); !call.reader.keep() {
		return errReaderReplaced
	}
	if l := call.conn.link; l.withheld { // The caller can work on this answer during its next call.
		l.writeWithheld()
	}
	return nil
}

// giveUp has another goroutine read on, unless the call is past waiting.
func (loan *readerLoan) giveUp() {
	if loan == nil {
		return
	}
	loan.mu.Lock()
	defer loan.mu.Unlock()
	if !loan.kept && !loan.givenUp {
		loan.givenUp = true
		loan.conn.runner.running.Go(loan.conn.read)
	}
}

// keep reports whether the call's goroutine is the reader, which it then stays.
func (loan *readerLoan) keep() bool {
	if loan == nil {
		return false
	}
	loan.mu.Lock()
	defer loan.mu.Unlock()
	loan.kept = !loan.givenUp
	return loan.kept
}
