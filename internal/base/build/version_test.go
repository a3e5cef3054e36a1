package build

import (
	"runtime/debug"
	"testing"
)

func TestVersionIsDjinnsAndNotItsHosts(t *testing.T) {
	const commit, unexpanded = "v0.0.0-20260131220000-0123456789ab", "$..."
	host := debug.Module{Path: "example.com/app", Version: "v9.0.0"}
	checkout := &debug.BuildInfo{Main: debug.Module{Path: module, Version: commit}}
	unstamped := &debug.BuildInfo{Main: debug.Module{Path: module, Version: Unknown}}
	for _, c := range [][2]string{
		{versionOf("v1.2.3", checkout, unexpanded), "v1.2.3"},
		{versionOf("", checkout, unexpanded), commit},
		{versionOf("", unstamped, "0123abc"), "v0.0.0-g0123abc"},
		{versionOf("", unstamped, unexpanded), Unknown},
		{versionOf("", &debug.BuildInfo{Main: host, Deps: []*debug.Module{&checkout.Main}}, unexpanded), commit},
		{versionOf("", &debug.BuildInfo{Main: host, Deps: []*debug.Module{{Path: module, Version: "v0.0.0", Replace: &debug.Module{}}}}, unexpanded), Unknown},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}
