package child

import "testing"

func TestAsShown(t *testing.T) {
	for name, printed := range map[string]string{
		"progress":   "10%\r20%\rno licence\r\n",
		"tput sgr0":  "\x1b[31mno\x1b(B\x1b[m licence",
		"hyperlinks": "\x1b]8;;http://docs\x1b\\no\x1b]8;;\a licence",
	} {
		if got := asShown(printed); got != "no licence" {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
