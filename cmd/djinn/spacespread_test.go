//go:build unix

package main

import "testing"

func TestFetchMovesATupleToTheFirstStore(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory", "--store", "east")
	sh.serve("--memory", "--store", "west")
	east, west, both := sh.with("DJINN_STORE=east"), sh.with("DJINN_STORE=west"), sh.with("DJINN_STORE=west,east")
	both.fails(statusNoMatch, "nothing in render matches", "space", "fetch", "render", "Job")
	waiting := both.start("space", "fetch", "render", "Job", "frame=2", "--wait", "forever")
	east.run("space", "write", "render", "Job", `{"frame":1}`)
	both.prints(`Job\s+\{"frame":1\}`, "space", "fetch", "render", "Job")
	east.run("space", "write", "render", "Job", `{"frame":2}`)
	sh.ended(waiting, statusDone, "")
	west.prints("2", "space", "count", "render")
	east.prints("0", "space", "count", "render")
}

func TestNearestReadsNeedNoLeader(t *testing.T) {
	sh := newShell(t)
	sh.serve()
	second := sh.with("DJINN_STATE="+sh.path("second")).start("serve", "--join")
	second.Stderr.Await("joined the store")
	sh.run("space", "write", "render", "Job", `{"frame":1}`)
	second.Kill()
	sh.with("DJINN_TIMEOUT=500ms").fails(statusUnreachable, "", "space", "count", "render")
	sh.prints("1", "space", "count", "render", "--nearest")
	sh.prints(`Job\s+\{"frame":1\}`, "space", "read", "render", "--nearest")
}
