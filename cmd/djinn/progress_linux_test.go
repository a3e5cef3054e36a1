package main

import "testing"

func TestALongWriteShowsProgressOnATerminal(t *testing.T) {
	sh, screen := atTerminal(t, `echo '[{},{}]'; until [ -e seen ]; do sleep 0.1; done`)
	screen.press("sh job | $DJINN space write s Job; echo status=$?\n", "\rdjinn: 2 written")
	sh.write("seen", "")
	screen.press("", "\r                \rstatus=0")
}
