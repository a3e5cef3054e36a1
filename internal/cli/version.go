package cli

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/internal/base/build"
)

func (a *App) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:         "version",
		Short:       "Print the version",
		Args:        cobra.NoArgs,
		Annotations: ReadsNoSettings,
		RunE: func(*cobra.Command, []string) error {
			if a.Version == build.Unknown {
				Note("this build was not told its commit: build it in a clone, with 'go install -buildvcs=auto ./cmd/djinn'")
			}
			platform := runtime.GOOS + "/" + runtime.GOARCH
			return a.Out.Record(
				map[string]string{"version": a.Version, "go": runtime.Version(), "platform": platform},
				"djinn "+a.Version, runtime.Version(), platform)
		},
	}
}
