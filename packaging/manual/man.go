package main

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

func subcommands(cmd *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(cmd.Commands()), func(sub *cobra.Command) bool { return !sub.IsAvailableCommand() })
}

// manPage lays out what --help says. Cobra's own generator reads that as
// Markdown, in which the * and > of subjects and conditions are markup.
func manPage(cmd *cobra.Command, version string) []byte {
	var page bytes.Buffer
	printf := func(format string, texts ...string) {
		escaped := make([]any, len(texts))
		for i, text := range texts {
			escaped[i] = escape(text)
		}
		fmt.Fprintf(&page, format+"\n", escaped...)
	}
	options := func(heading string, flags *pflag.FlagSet) {
		if flags.HasAvailableFlags() {
			printf(".SH %s", heading)
		}
		flags.VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden {
				name, usage := describe(flag)
				printf(".TP\n\\fB%s\\fR\n\\&%s", name, usage)
			}
		})
	}
	printf(".TH %s 1 \"\" \"djinn %s\" \"Djinn Manual\"\n.nh\n.ad l", strings.ToUpper(pageName(cmd)), version)
	printf(".SH NAME\n%s \\- %s", pageName(cmd), cmd.Short)
	printf(".SH SYNOPSIS\n%s\n.SH DESCRIPTION", cmd.UseLine())
	for paragraph := range strings.SplitSeq(strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short+".")), "\n\n") {
		if strings.Contains(paragraph, "  ") || strings.Contains(paragraph, "\t") { // a table or a command
			printf(".PP\n.nf\n\\&%s\n.fi", paragraph)
		} else {
			printf(".PP\n\\&%s", paragraph)
		}
	}
	for i, sub := range subcommands(cmd) {
		if i == 0 {
			printf(".SH COMMANDS")
		}
		printf(".TP\n.BR %s (1)\n\\&%s", pageName(sub), sub.Short)
	}
	options("OPTIONS", cmd.NonInheritedFlags())
	options("GLOBAL OPTIONS", cmd.InheritedFlags())
	if cmd.Example != "" {
		printf(".SH EXAMPLES\n.nf\n%s\n.fi", cmd.Example)
	}
	printf(".SH SEE ALSO")
	if cmd.HasParent() {
		printf(".BR %s (1),", pageName(cmd.Parent()))
	}
	printf(".I /usr/share/doc/djinn/")
	return page.Bytes()
}

// describe splits the flag's line in --help, which has its value's name and its default.
func describe(flag *pflag.Flag) (name, usage string) {
	alone := pflag.NewFlagSet("", pflag.ContinueOnError)
	alone.AddFlag(flag)
	name, usage, _ = strings.Cut(strings.TrimSpace(alone.FlagUsages()), "  ")
	return name, strings.TrimSpace(usage)
}

// escape keeps text as it is typed: roff would curl its quotes, and obey a line that starts with a dot.
var escape = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "^", `\(ha`, "~", `\(ti`, "\n.", "\n\\&.").Replace
