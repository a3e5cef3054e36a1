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
