package cli

import (
	"context"
	"iter"
	"os"
	"strings"

	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/cli/config"
)

// ObjectsOf returns the elements of an argument that is a JSON array. It returns any other argument as it is.
func ObjectsOf(arg string) (texts [][]byte, _ error) {
	if !strings.HasPrefix(strings.TrimSpace(arg), "[") {
		return [][]byte{[]byte(arg)}, nil
	}
	for object, err := range config.Objects(strings.NewReader(arg)) {
		if err != nil {
			return nil, err
		}
		texts = append(texts, object.Text)
	}
	return texts, nil
}

// ObjectBatches yields the JSON objects of stdin, each batch holding the objects that
// were ready, up to most. An error is the last thing yielded, after the objects before it.
func ObjectBatches(ctx context.Context, most int) iter.Seq2[[]config.Object, error] {
	return func(yield func([]config.Object, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		objects := make(chan config.Object, most)
		var readErr error // set before objects closes
		go func() {       // A read of stdin cannot be cancelled, so this may last until the process ends.
			defer close(objects)
			for object, err := range config.Objects(os.Stdin) {
				if err == nil {
					err = wake.Send(ctx, objects, object)
				}
				if readErr = err; err != nil {
					return
				}
			}
		}()
		for {
			select {
			case <-ctx.Done():
				yield(nil, ctx.Err())
				return
			case object, open := <-objects:
				if !open {
					if readErr != nil {
						yield(nil, readErr)
					}
					return
				}
				batch := []config.Object{object}
				for len(batch) < most && len(objects) > 0 {
					batch = append(batch, <-objects)
				}
				if !yield(batch, nil) {
					return
				}
			}
		}
	}
}
