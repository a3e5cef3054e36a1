// Package build says which Djinn this program is, or has in it.
package build

import (
	"runtime/debug"
	"strings"
)

const module = "github.com/djinn/djinn"

// Unknown is the version of a build that was told neither its release nor its commit.
const Unknown = "(devel)"

// archived is the commit in a tree that "git archive" made, as .gitattributes asks.
const archived = "$Format:%h$"

// Release is set by a program that the linker gave one, before anything else runs.
var Release string

// Version returns the release, or else what Go recorded, which in a checkout names the commit.
func Version() string {
	info, _ := debug.ReadBuildInfo()
	return versionOf(Release, info, archived)
}

func versionOf(release string, info *debug.BuildInfo, archived string) string {
	if release != "" {
		return release
	}
	if info != nil {
		for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if m.Path == module && m.Replace == nil && m.Version != "" && m.Version != Unknown {
				return m.Version
			}
		}
	}
	if !strings.HasPrefix(archived, "$") {
		return "v0.0.0-g" + archived
	}
	return Unknown
}
