package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"image"
	"image/png"
	"maps"
	"os"
	"slices"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/examples/internal/cmdline"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

// A Job asks for one strip. Picture tells apart the jobs of several masters.
type Job struct {
	Picture string
	Top     int
}

// A Strip is the result of a Job: a palette index for each pixel.
type Strip struct {
	Picture, Worker string
	Top             int
	Pixels          []byte
}

func master(ctx context.Context, node *djinn.Node) error {
	farm, id := node.Space("farm"), cmp.Or(cmdline.Name, "master")+"-"+rand.Text()
	var jobs []Job
	for top := 0; top < height; top += stripHeight {
		jobs = append(jobs, Job{id, top})
	}
	if err := space.Of[Job](farm).Write(ctx, jobs...); err != nil {
		return err
	}
	fmt.Printf("%d jobs are waiting for workers\n", len(jobs))

	picture, done := image.NewPaletted(image.Rect(0, 0, width, height), palette()), map[string]int{}
	for range jobs {
		strip, err := space.Of[Strip](farm).Take(ctx, tuple.Where(fmt.Sprintf("picture=%q", id)))
		if err != nil {
			return err
		}
		copy(picture.Pix[strip.Top*width:], strip.Pixels)
		done[strip.Worker]++
	}
	for _, worker := range slices.Sorted(maps.Keys(done)) {
		fmt.Printf("worker %q did %d\n", worker, done[worker])
	}
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, picture); err != nil {
		return err
	}
	if err := os.WriteFile(*file, encoded.Bytes(), 0o666); err != nil {
		return err
	}
	fmt.Println("saved", *file)
	return nil
}

// work claims jobs. Ack removes a job and stores its strip in one step, so each job gives exactly one.
func work(ctx context.Context, node *djinn.Node) error {
	host, _ := os.Hostname() // only for the master's tally
	name := cmp.Or(cmdline.Name, fmt.Sprintf("%s/%d", host, os.Getpid()))
	for {
		claim, err := space.Of[Job](node.Space("farm")).Claim(ctx, tuple.Template{})
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		job := claim.Value
		if err := claim.Ack(ctx, Strip{job.Picture, name, job.Top, render(job.Top)}); err != nil && ctx.Err() == nil {
			fmt.Fprintln(os.Stderr, "a job may go to another worker:", err)
		}
	}
}
