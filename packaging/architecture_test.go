package packaging

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// picturedPackages reads the boxes of the picture in docs/architecture.md. Packages stand to the right
// of a box's title, where a/{b,c} means a/b and a/c.
func picturedPackages(t *testing.T) (names []string) {
	t.Helper()
	for _, row := range regexp.MustCompile(`(?m)^│.*│(.*)│$`).FindAllStringSubmatch(readFile(t, "docs/architecture.md"), -1) {
		for word := range strings.FieldsSeq(row[1]) {
			parent, children, _ := strings.Cut(strings.TrimSuffix(word, "}"), "{")
			for child := range strings.SplitSeq(children, ",") {
				names = append(names, parent+child)
			}
		}
	}
	return names
}

func TestThePictureMatchesTheTree(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-e", "-tags", "lab", "-f", "{{slice .ImportPath (len .Module.Path)}}/", "./...")
	list.Dir = ".."
	output, err := list.Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	var tree []string
	for dir := range strings.FieldsSeq(string(output)) {
		switch {
		case dir == "/":
			tree = append(tree, "djinn")
		case strings.HasPrefix(dir, "/examples/"):
			tree = append(tree, "examples/...")
		default:
			tree = append(tree, strings.Trim(dir, "/"))
		}
	}
	pictured := picturedPackages(t)
	for _, name := range tree {
		if !slices.Contains(pictured, name) {
			t.Errorf("add %s to the picture in docs/architecture.md", name)
		}
	}
	for _, name := range pictured {
		if !slices.Contains(tree, name) {
			t.Errorf("the picture in docs/architecture.md has %s, which is not a package", name)
		}
	}
}
