package suggest

import "testing"

func TestClosest(t *testing.T) {
	keys := []string{"group", "key-file", "port", "id", "state", "store"}
	for word, want := range map[string]string{
		"gruop": "group", "groups": "group", "key_file": "key-file", "keyfile": "key-file",
		"PORT": "port", "prot": "port", "ID": "id", "stor": "store",
		"ip": "", "colour": "", "": "",
	} {
		if got, ok := Closest(word, keys); got != want || ok != (want != "") {
			t.Errorf("Closest(%q) = %q, %v; want %q", word, got, ok, want)
		}
	}
}
