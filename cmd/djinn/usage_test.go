//go:build unix

package main

import (
	"strings"
	"testing"
)

// No server runs here, so status 2 also shows that nothing was tried.
func TestBadUsageIsRefusedBeforeAnythingIsDone(t *testing.T) {
	sh := newShell(t)
	for line, want := range map[string]string{
		"fnid":                                     `unknown command "fnid".*find`,
		"config":                                   "a command is missing.*check",
		"config chek":                              `unknown command "chek"`,
		"find --colour":                            "unknown flag: --colour",
		"find printer ppm":                         `"ppm" is not a condition.*'ppm>=20'`,
		"watch printer ppm":                        "quote conditions",
		"call lamp On --where room":                "quote conditions",
		"find printer name~(":                      "name",
		"find --wait 5":                            `"5" is not a duration`,
		"find --id 12":                             `"12" is not an ID`,
		"find --locator a:b:c":                     "locator",
		"call lamp On {level:80}":                  "bad JSON.*single quotes",
		"call lamp On --any --all":                 "any all",
		"deregister":                               "usage: djinn deregister ID",
		"register":                                 "type first",
		"register ppm=30":                          "type first",
		"register printer ppm":                     "ppm",
		"register printer --port 70000":            "not a port",
		"register printer --advertise 0.0.0.0:80":  "nobody can dial",
		"register printer --advertise host":        "not HOST:PORT",
		"register printer --check tcp":             "needs a port",
		"register printer --check ping":            "neither tcp nor",
		"register a --port 1 --detach --check tcp": "--detach",
		"register printer --detach -- true":        "--detach",
		"register printer --":                      "no command follows",
		"register printer -- ./absent":             "absent",
		"register printer --file f.toml":           "--file",
		"register --file absent.toml":              "absent.toml",
		"space grab s --wait 1s":                   `unknown command "grab"`,
		"space write s Job {n:1}":                  "bad JSON.*single quotes",
		"space write s {}":                         "usage: djinn space write",
		"space work s Job cat":                     "a command after --",
		"space work s Job n -- cat":                "quote conditions",
		"lock l --lease 1ms -- true":               "too short",
		"lock l true":                              "a command after --",
		"serve --listen 7160":                      "not HOST:PORT",
	} {
		sh.fails(statusUsage, want, strings.Fields(line)...)
	}
}

func TestNoServerSaysWhatWasTried(t *testing.T) {
	sh := newShell(t).with("DJINN_TIMEOUT=100ms")
	for _, line := range []string{"find", "find --wait 100ms", "registrars", "browse", "call lamp On", "register lamp --detach",
		"space take s", "space read s --wait 200ms", "space write s Job {}", "space list", "lock l --wait 0 -- true", "lock l --wait 200ms -- true", "txn list"} {
		sh.fails(statusUnreachable, sh.group, strings.Fields(line)...)
	}
}

func TestVersionAndCompletionNeedNoSettings(t *testing.T) {
	sh := newShell(t).with("DJINN_CONFIG=absent.toml")
	sh.prints(`djinn \S+  go.*`, "version")
	sh.prints(`\{"go":"go.*"version":".+"\}`, "version", "--json")
	sh.prints(`(?s)# bash completion.*`, "completion", "bash")
}
