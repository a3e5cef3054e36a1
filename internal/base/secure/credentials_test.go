package secure

import (
	"bytes"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
)

var quiet = slog.New(slog.DiscardHandler)

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func tempFile(t *testing.T, text string) string {
	return writeFile(t, filepath.Join(t.TempDir(), "file"), text)
}

func load(t *testing.T, keyFile string) *Credentials {
	t.Helper()
	c, err := Load(Files{Key: tempFile(t, keyFile)}, quiet)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func listing(keys ...Key) (text string) {
	for _, key := range keys {
		text += key.Text() + "\n"
	}
	return text
}

func reload(t *testing.T, c *Credentials, keyFile string) {
	t.Helper()
	writeFile(t, c.files.Key, keyFile)
	if err := c.Reload(); err != nil {
		t.Fatal(err)
	}
}

const year = 365 * 24 * time.Hour

func newSite() *Authority { return must(NewAuthority("site", time.Now(), 10*year)) }

func issue(site *Authority, who Identity) string {
	return string(must(site.Issue(who, time.Now(), year)))
}

// asSaved returns text in the forms that editors and shells give it.
func asSaved(text string) map[string]string {
	return map[string]string{
		"clean":            text,
		"CR LF":            strings.ReplaceAll(text, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(text, "\n", "\r"),
		"byte order mark":  "\uFEFF" + text,
		"no final newline": strings.TrimSpace(text),
		"trailing spaces":  strings.ReplaceAll(text, "\n", " \t\n"),
		"comments":         "# site\n\n" + text + "\n\n# end",
	}
}

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	a, b := NewKey(), NewKey()
	for name, text := range asSaved(listing(a, b)) {
		if keys := load(t, text).current.Load().keys; len(keys) != 2 || keys[0].secret != a || keys[1].secret != b {
			t.Errorf("%s: the keys differ", name)
		}
	}
	who := Identity{Name: "hub", Server: true}
	for name, text := range asSaved(issue(newSite(), who)) {
		if got := load(t, text).Self(); got != who {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestBadFilesAreRefusedWithoutShowingSecrets(t *testing.T) {
	key, site := NewKey(), newSite()
	identity := issue(site, Identity{Name: "alice"})
	withoutCA := identity[:strings.LastIndex(identity, "-----BEGIN")]
	for mentions, files := range map[string]Files{
		"absent.key":          {Key: filepath.Join(t.TempDir(), "absent.key")},
		"holds no key":        {Key: tempFile(t, "# nothing\n")},
		"line 2: not a key":   {Key: tempFile(t, "\n"+key.Text()[:70])},
		"line 1: not a key":   {Key: tempFile(t, "password")},
		"keys per file limit": {Key: tempFile(t, strings.Repeat(listing(key), 17))},
		"file size limit":     {Key: tempFile(t, strings.Repeat("#", 2<<20))},
		"djinn ca issue":      {Key: tempFile(t, string(site.PEM()))},
		"CA's own":            {Key: tempFile(t, withoutCA)},
		"is not accepted":     {Key: tempFile(t, withoutCA+string(certificatePEM(newSite().certificate.Raw)))},
		"PRIVATE KEY":         {Key: tempFile(t, identity[strings.Index(identity, "-----BEGIN CERT"):])},
		"names nobody":        {Key: tempFile(t, listing(key)), ACL: tempFile(t, "")},
		"needs an identity":   {ACL: tempFile(t, "")},
		"line 1: unknown act": {Key: tempFile(t, identity), ACL: tempFile(t, "alice fly *")},
		"line 2: want WHO":    {Key: tempFile(t, identity), ACL: tempFile(t, "\nalice call")},
	} {
		c, err := Load(files, quiet)
		if c != nil || !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), mentions) || strings.Contains(err.Error(), key.Text()[10:30]) {
			t.Errorf("got %v, want an error that mentions %q", err, mentions)
		}
	}
}

func TestFailedReloadKeepsTheKeys(t *testing.T) {
	key := NewKey()
	c := load(t, listing(key))
	for _, text := range []string{"", "oops", issue(newSite(), Identity{Name: "alice"})} {
		writeFile(t, c.files.Key, text)
		if err := c.Reload(); err == nil || c.current.Load().keys[0].secret != key {
			t.Errorf("reloading %.20q gave %v", text, err)
		}
	}
}

func TestKeyFilesArePrivateAndNeverReplaced(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("files have no mode bits")
	}
	path := filepath.Join(t.TempDir(), "site.key")
	if err := CreateFile(path, []byte(listing(NewKey()))); err != nil {
		t.Fatal(err)
	}
	if err := CreateFile(path, nil); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second file gave %v", err)
	}
	var log bytes.Buffer
	c := must(Load(Files{Key: path}, slog.New(slog.NewTextHandler(&log, nil))))
	if mode := must(os.Stat(path)).Mode().Perm(); mode != 0o600 || log.Len() > 0 {
		t.Errorf("mode %v, log %q", mode, &log)
	}
	if err := errors.Join(os.Chmod(path, 0o644), c.Reload()); err != nil || !strings.Contains(log.String(), "chmod 600") {
		t.Errorf("a readable key gave %v and the log %q", err, &log)
	}
}

func FuzzFiles(f *testing.F) {
	f.Add(listing(Key{1}, Key{2}))
	f.Add("alice, b* lookup,call lamp:On a.> # note\n")
	f.Add(issue(newSite(), Identity{Name: "alice"}))
	f.Fuzz(func(t *testing.T, text string) {
		if m, err := parseKeyFile(text); err == nil && (len(m.certificate.Certificate) == 0 || m.isSite() == (len(m.keys) > 0)) {
			t.Fatal("accepted a key file that gives no usable credentials")
		}
		if a, err := parseACL(text); err == nil && a.allows(Identity{Name: "alice"}, Call, "lamp/x:On") && len(a.rules[Call]) == 0 {
			t.Fatal("allowed without a rule")
		}
	})
}
