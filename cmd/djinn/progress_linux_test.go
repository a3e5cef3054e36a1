package main

import "testing"

func TestALongWriteShowsProgressOnATerminal(t *testing.T) {
	sh, screen := atTerminal(t, `echo '[{},{}]'; until [ -e seen ]; do sleep 0.1; done`)
	screen.press("sh job | $DJINN space write s Job; echo status=$?\n", "\rdjinn: 2 written")
	sh.write("seen", "")
	screen.press("", "\r                \rstatus=0")
}

func TestAJobHasTheTerminalAsItsStderr(t *testing.T) {
	sh, screen := atTerminal(t, `[ -t 2 ]; echo "terminal=$?"`)
	sh.run("space", "write", "s", "Job", "{}")
	screen.press("$DJINN space work s Job --until-empty -- sh job\n", "terminal=0")
}

func TestAFailureAtATerminalKeepsItsText(t *testing.T) {
	sh, screen := atTerminal(t, `[ -t 2 ] && printf '10%%\r\033[31mno licence\033[0m\nfor %s\n' $DJINN_ATTEMPT >/dev/stderr; exit 3`)
	for _, attempts := range []string{"1", "2"} {
		sh.run("space", "write", "s"+attempts, "Job", "{}")
		screen.press("$DJINN space work s"+attempts+" Job --until-empty --backoff 0 --attempts "+attempts+" -- sh job\n", "\x1b[31mno licence\x1b[0m\r\nfor "+attempts+"\r\n")
		screen.press("", "space retry s"+attempts)
		sh.prints(`.*"error":"exit status 3: no licence\\nfor `+attempts+`".*\n`, "space", "failures", "s"+attempts, "--json")
	}
}

func TestADaemonOutlivesAWorkerAtATerminal(t *testing.T) {
	sh, screen := atTerminal(t, `(until [ -e go ]; do sleep 0.1; done; echo "still $((6*7))" >&2) &`)
	sh.run("space", "write", "s", "Job", "{}")
	screen.press("$DJINN space work s Job --until-empty --attempts 1 -- sh job; echo status=$?\n", "status=0")
	sh.write("go", "")
	screen.press("", "still 42")
}
