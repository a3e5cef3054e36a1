package main

import "fmt"

// A protocol is a way for two devices to try to agree.
type protocol string

const (
	attempt1 protocol = "attempt1" // Read the other's preference once.
	attempt2 protocol = "attempt2" // Read it until it is written.
	solution protocol = "solution" // Let test-and-set pick whose preference counts.
)

// An operation is one atomic step on the shared registers.
type operation int

const (
	writeOwn operation = iota
	testAndSet
	readOther
	finished
)

// A result is what an operation finds: the other's preference, or the flag.
type result struct{ set, value bool }

// A device is the state machine that both the explorer and the live run drive.
type device struct {
	protocol   protocol
	name       string
	preference bool
	next       operation
	decision   bool // Meaningful once next is finished.
}

// after returns the device once its next operation has found r.
func (d device) after(r result) device {
	switch {
	case d.next == writeOwn && d.protocol == solution:
		d.next = testAndSet
	case d.next == writeOwn, d.next == testAndSet && r.set:
		d.next = readOther
	case d.next == testAndSet:
		d.next, d.decision = finished, d.preference
	case d.protocol == solution:
		d.next, d.decision = finished, r.value
	case r.set:
		d.next, d.decision = finished, d.preference || r.value
	case d.protocol == attempt1:
		d.next, d.decision = finished, d.preference
	}
	return d
}

// describe tells what the device's next operation did, given that it found r.
func (d device) describe(r result) string {
	var did string
	switch {
	case d.next == writeOwn:
		did = fmt.Sprint("writes its preference, ", d.preference)
	case d.next == testAndSet && r.set:
		did = "loses the test-and-set"
	case d.next == testAndSet:
		did = "wins the test-and-set"
	case r.set:
		did = fmt.Sprint("reads the other's preference, ", r.value)
	default:
		did = "finds the other's preference unwritten"
	}
	if then := d.after(r); then.next == finished {
		did += fmt.Sprint(", and decides ", then.decision)
	}
	return d.name + " " + did
}
