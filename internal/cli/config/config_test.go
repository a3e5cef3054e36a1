package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/djinn/djinn/internal/base/fault"
)

func load(t *testing.T, text string) (*Table, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.Mkdir("etc", 0o700); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join("etc", "f.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

// asSaved returns text as various editors save it.
func asSaved(text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	return map[string]string{"clean": text, "CRLF": crlf, "BOM": "\ufeff" + text, "UTF-16": utf16, "no last newline": strings.TrimSpace(text)}
}

func TestErrorsNameTheLineHoweverTheFileIsSaved(t *testing.T) {
	const text = `# Büro
[[service]]
name = """
two lines"""

[[service]]
name = "Büro"
prot = 1
[service.attributes]
list = [[1], []]
Location = { floor = 2 }
Location2.room = 1
`
	for how, saved := range asSaved(text) {
		t.Run(how, func(t *testing.T) {
			file, err := load(t, saved)
			if err != nil {
				t.Fatal(err)
			}
			services, err := file.Tables("service")
			if err != nil || len(services) != 2 || services[1].Value("name") != "Büro" {
				t.Fatalf("read %v, %v", services, err)
			}
			attributes, _ := services[1].Table("attributes")
			location, _ := attributes.Table("Location")
			for want, err := range map[string]error{
				`f.toml:8: unknown key "prot"; did you mean "port"?`: services[1].Only("name", "port", "attributes"),
				"f.toml:2: missing": services[0].Errorf("type", "missing"),
				"f.toml:6: missing": services[1].Errorf("type", "missing"),
				"f.toml:11: bad":    location.Errorf("floor", "bad"),
				"f.toml:12: bad":    attributes.Errorf("Location2", "bad"),
			} {
				if !errors.Is(err, fault.ErrInvalid) || !strings.HasSuffix(err.Error(), want) {
					t.Errorf("got %v, want %s", err, want)
				}
			}
		})
	}
}

func TestBadFiles(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"\ngroup = lab\n", "f.toml:2: in `group = lab`"},
		{"lease = 10s", `as in lease = "10s"`},
		{"a = 1\r\na = 2\r\n", "f.toml:2: in `a = 2`"},
		{"group = “lab”", "U+201C"},
		{"group =\u00a0'lab'", "U+00A0"},
		{`state = "C:\Users"`, "single quotes"},
		{`state = "C:\djinn"`, "single quotes"},
		{"a = [\n", "f.toml:"},
		{"\nname = \"B\xfcro\"\n", "UTF-8"},
		{strings.Repeat("\n", MaxFileSize+1), "file size"},
	} {
		if _, err := load(t, c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.20q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	group, iface, store := set.StringArray("group", nil, ""), set.StringArray("iface", nil, ""), set.StringArray("store", []string{"default"}, "")
	keyFile, memory := set.String("key-file", "", "a `FILE`"), set.Bool("memory", false, "")
	var flags []*pflag.Flag
	set.VisitAll(func(flag *pflag.Flag) { flags = append(flags, flag) })

	t.Setenv("DJINN_GROUP", "variable")
	t.Setenv("DJINN_IFACE", "lo, eth0,")
	t.Setenv("DJINN_STORE", "")
	t.Setenv("DJINN_KEY_FILE", "")
	file, err := load(t, "group = 'file'\niface = 'file'\nstore = ['a', 'b']\nkey-file = 'lab.key'\nmemory = true\n")
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(set.Parse([]string{"--group", "flag"}), FromEnvironment(flags...), file.Fill(flags...)); err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintln(*group, *iface, *store, filepath.ToSlash(*keyFile), *memory)
	if want := "[flag] [lo eth0] [a b] etc/lab.key true\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
}

func TestATildeIsTheHomeDirectory(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	state := set.String("state", "", "a `DIR`")
	file, err := load(t, "state = '~/djinn'")
	if err != nil {
		t.Fatal(err)
	}
	if err := file.Fill(set.Lookup("state")); err != nil || *state != filepath.Join(home, "djinn") {
		t.Errorf("got %q, %v", *state, err)
	}
}

func TestLines(t *testing.T) {
	for how, saved := range asSaved("{\"a\":\"é\"}\n\n \t\n {} \n") {
		var got []string
		for line, err := range Lines(strings.NewReader(saved)) {
			got = append(got, fmt.Sprintf("%d %s %v", line.Number, line.Text, err))
		}
		if want := []string{`1 {"a":"é"} <nil>`, "4 {} <nil>"}; !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", how, got, want)
		}
	}
	var last error
	for _, last = range Lines(strings.NewReader("{}\n" + strings.Repeat("x", MaxLineSize+1))) {
	}
	if !errors.Is(last, fault.ErrLimit) || !strings.HasPrefix(last.Error(), "line 2:") {
		t.Errorf("a long line gives %v", last)
	}
}
