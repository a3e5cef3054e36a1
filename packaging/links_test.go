package packaging

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// repository is the whole checkout. The paths in these tests start at its root.
var repository = os.DirFS("..")

func readFile(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(repository, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// filesEndingIn lists the project's own files with one of the extensions.
func filesEndingIn(t *testing.T, extensions ...string) (names []string) {
	t.Helper()
	err := fs.WalkDir(repository, ".", func(name string, file fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case file.IsDir() && (name == ".git" || name == "dist" || name == "bench/bin" || file.Name() == "testdata"):
			return fs.SkipDir
		case !file.IsDir() && slices.Contains(extensions, path.Ext(name)):
			names = append(names, name)
		}
		return nil
	})
	if err != nil || len(names) == 0 {
		t.Fatalf("found %d files ending in %q: %v", len(names), extensions, err)
	}
	return names
}

var (
	codeBlock   = regexp.MustCompile("(?ms)^```.*?^```$")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	docsPath    = regexp.MustCompile(`(?:^|[^\w/]|\.\./)(docs/[\w/-]+\.(?:md|svg|png)(?:#[\w-]+)?)`)
)

// anchors returns the names that GitHub gives to a page's headings.
func anchors(page string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		names = append(names, strings.ReplaceAll(strings.ToLower(punctuation.ReplaceAllString(match[1], "")), " ", "-"))
	}
	return names
}

func checkTarget(t *testing.T, from, file, anchor string) {
	t.Helper()
	if _, err := fs.Stat(repository, file); err != nil {
		t.Errorf("%s names %s, which does not exist", from, file)
	} else if anchor != "" && !slices.Contains(anchors(readFile(t, file)), anchor) {
		t.Errorf("%s names %s#%s, which has no such heading", from, file, anchor)
	}
}

func TestLinksLeadSomewhereAndReachEveryPage(t *testing.T) {
	pages, linked := filesEndingIn(t, ".md"), map[string]bool{}
	for _, page := range pages {
		prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(readFile(t, page), ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(match[1], "#")
			if file == "" {
				checkTarget(t, page, page, anchor)
				continue
			}
			file = path.Join(path.Dir(page), file)
			linked[file] = true
			checkTarget(t, page, file, anchor)
		}
	}
	for _, page := range pages {
		if strings.HasPrefix(page, "docs/") && !linked[page] {
			t.Errorf("no page links to %s", page)
		}
	}
}

func TestPagesNamedInSourceExist(t *testing.T) {
	for _, source := range filesEndingIn(t, ".go", ".sh", ".py", ".js", ".html", ".json", ".service", ".md", "") {
		for _, match := range docsPath.FindAllStringSubmatch(readFile(t, source), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			checkTarget(t, source, file, anchor)
		}
	}
}
