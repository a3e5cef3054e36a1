//go:build unix

package main

import (
	"math"
	"testing"
	"time"
)

func TestMailboxCommands(t *testing.T) {
	sh := newShell(t)
	server := sh.serve()
	sh.fails(statusUsage, `no mailbox "door"`, "mailbox", "send", "door", `{"n":0}`)
	sh.run("mailbox", "create", "door")
	sh.fails(statusNoMatch, "no message", "mailbox", "read", "door")
	sh.run("mailbox", "send", "door", `{"n":1}`)
	sh.ended(sh.feed("{\"n\":2}\r\n{oops}\n", "mailbox", "send", "door", "Note"), statusUsage, "line 2.*1 line written")
	sh.run("mailbox", "subscribe", "door", "big", "space", "render", "Job", "frame>5")
	sh.fails(statusUsage, "not a whole source", "mailbox", "subscribe", "door", "x", "events", "Rings")

	server.Kill()
	sh.serve()
	sh.ended(sh.feed("{\"frame\":1}\n{\"frame\":7}\n", "space", "write", "render", "Job"), statusDone, "")
	sh.prints(`MAILBOX.*\ndoor +3 +0 +0 +forever +big: space render Job frame>5`, "mailbox", "list")
	sh.prints(`{"type":"Message","fields":{"n":1}}`, "mailbox", "read", "door")
	sh.prints(`{"type":"Note","fields":{"n":2}}\n{"type":"Job","fields":{"frame":7},"subscription":"big"}`, "mailbox", "read", "door", "--all")

	sh.run("mailbox", "unsubscribe", "door", "big")
	sh.run("mailbox", "subscribe", "door", "lamps", "lookup", "lamp")
	sh.run("register", "lamp", "--name", "desk", "--detach")
	sh.prints(`{"type":"LookupEvent","fields":{"event":"added",.*"name":"desk".*"subscription":"lamps"}`, "mailbox", "read", "door", "--wait", "1m")
	sh.run("mailbox", "delete", "door")
	sh.prints("", "mailbox", "list")
}

func TestAMailboxsRemainingTimeKeepsItsReleasedUnit(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	sh.run("mailbox", "create", "door", "--lease", "1h")
	box := decodeLines[struct {
		Remaining time.Duration
		Seconds   float64 `json:"remaining_seconds"`
	}](t, sh.run("mailbox", "list", "--json"))[0]
	if box.Remaining < 50*time.Minute || box.Remaining > time.Hour || math.Abs(box.Remaining.Seconds()-box.Seconds) > 0.001 {
		t.Errorf("remaining is %v, and remaining_seconds is %v", box.Remaining, box.Seconds)
	}
}
