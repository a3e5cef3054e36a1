package api

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

const (
	// A hint costs a second search, so a gateway works out at most maxHints in each hintPeriod, and each once.
	maxHints, hintPeriod = 32, 10 * time.Second
	// hintTime is the most that working one out adds to a request.
	hintTime = 500 * time.Millisecond
	// hintBytes is how much of a space a hint is drawn from.
	hintBytes = 256 << 10
)

// recentHints holds those of the present period, by question.
type recentHints struct {
	mu     sync.Mutex
	since  time.Time
	hints  map[string]string
	logged []string
}

// get returns the hint for a question, and calls find if it is not known and there is room.
func (h *recentHints) get(ctx context.Context, question string, find func(context.Context) string) string {
	h.mu.Lock()
	if time.Since(h.since) >= hintPeriod {
		h.since, h.hints = time.Now(), map[string]string{}
	}
	hints := h.hints
	hint, known := hints[question]
	if known || len(hints) == maxHints {
		h.mu.Unlock()
		return hint
	}
	hints[question] = ""
	h.mu.Unlock()

	// A caller that hangs up must not leave the others without it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), hintTime)
	defer cancel()
	hint = find(ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	hints[question] = hint
	return hint
}

// isNews reports true once for each of the first hints.
func (h *recentHints) isNews(hint string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.logged) == maxHints || slices.Contains(h.logged, hint) {
		return false
	}
	h.logged = append(h.logged, hint)
	return true
}

// lookupHint says that a plain comparison in template misjudges a version, or returns "". A session's caller gets it as a warning in the log.
func (r *Request) lookupHint(template lookup.Template) string {
	if r.err != nil || !slices.ContainsFunc(template.Conditions(), shape.SuggestsVersion) {
		return ""
	}
	hint := r.hints.get(r.Context, template.String(), func(ctx context.Context) string { return shape.LookupHint(ctx, r.node.Client, template) })
	if hint != "" && r.session != nil && r.hints.isNews(hint) {
		r.node.Logger().Warn(hint)
	}
	return hint
}

// previewHint is lookupHint for a preview. Its rows show what was let in, and a search by versions what was left out.
func (r *Request) previewHint(template tuple.Template, rows []previewRow) string {
	meant, differs := shape.AsVersions(template)
	if !differs {
		return ""
	}
	question := r.Params.Get("space") + "\n" + r.Params.Get("state") + "\n" + template.String()
	return r.hints.get(r.Context, question, func(ctx context.Context) string {
		var sample []tuple.Tuple
		for _, row := range rows {
			sample = append(sample, row.Tuple)
		}
		if source, err := r.previewSource(ctx, meant); err == nil {
			read := 0
			for entry, err := range source.entries {
				if err != nil || read > hintBytes {
					break
				}
				sample, read = append(sample, entry.Tuple), read+entry.Tuple.Size()+readOverhead
			}
		}
		return shape.VersionHint(template.Conditions(), sample)
	})
}
