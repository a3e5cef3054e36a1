// Farm draws the Mandelbrot set. A master writes jobs to a space, and any number
// of workers claim them. The job of a worker that dies goes to another.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"

	"github.com/djinn/djinn/examples/internal/cmdline"
	"github.com/djinn/djinn/examples/internal/demo"
)

const usage = `With no role, farm runs a server, a master and three workers on the loopback.
To use several machines, run "djinn serve" on one, "farm -worker" on each, and then "farm -master".

`

var (
	isMaster = flag.Bool("master", false, "hand out the jobs and save the picture")
	isWorker = flag.Bool("worker", false, "do jobs until interrupted")
	file     = flag.String("o", "mandelbrot.png", "save the picture in `FILE`")
)

func main() {
	cmdline.Main(usage, "the `name` of this worker in the tally, or of this master in its jobs", func(ctx context.Context) error {
		switch {
		case *isMaster && *isWorker:
			cmdline.Misused("choose -master or -worker")
		case *isMaster:
			return demo.RunDevice(ctx, master)
		case *isWorker:
			return demo.RunDevice(ctx, work)
		}
		return demo.RunSite(ctx, runSite)
	})
}

func runSite(ctx context.Context, site *demo.Site) error {
	show := func(line string) { fmt.Println(line) }
	for i := range 3 {
		if _, err := site.Start(show, "-worker", "-name", fmt.Sprint(cmp.Or(cmdline.Name, "worker"), "-", i+1)); err != nil {
			return err
		}
	}
	leader, err := site.Start(show, "-master", "-name", cmdline.Name, "-o", *file)
	if err != nil {
		return err
	}
	return leader.Wait(ctx)
}
