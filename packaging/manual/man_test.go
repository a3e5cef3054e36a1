package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestAPageKeepsItsTextAsTyped(t *testing.T) {
	root, sub := &cobra.Command{Use: "djinn"}, &cobra.Command{Use: "sub SUBJECT", Short: "Listen", Long: "Try 'a.*' or \\n\n.so file"}
	sub.Flags().IntP("count", "n", 3, "stop after `N`")
	root.AddCommand(sub)
	page := string(manPage(sub, "v1.0.0"))
	for _, want := range []string{
		"djinn\\-sub \\- Listen\n",
		"Try \\(aqa.*\\(aq or \\en\n\\&.so file\n",
		"\\fB\\-n, \\-\\-count N\\fR\n\\&stop after N (default 3)\n",
	} {
		if !strings.Contains(page, want) {
			t.Errorf("no %q in\n%s", want, page)
		}
	}
}
