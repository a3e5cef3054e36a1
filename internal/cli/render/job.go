package render

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/config"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/space"
)

// The pause before trying again starts at firstRetry, and after a failure it doubles up to lastRetry.
const firstRetry, lastRetry = time.Second, time.Minute

// An Output is what a Job keeps current.
type Output interface {
	// IsEmpty reports whether it holds no earlier result.
	IsEmpty() bool
	// Replace makes text its content, and reports whether that was a change.
	Replace(text string) (bool, error)
}

// A Job keeps an Output equal to what a template gives.
type Job struct {
	// Template is the path of the template's file.
	Template string
	Source   Source
	Output   Output
	// AllowEmpty has it believe an empty lookup that no server confirms, unless the ACL may be the cause.
	AllowEmpty bool
	// OnChange, if set, runs after each change of Output, and again until it succeeds.
	OnChange func() error
	// Marker is the path of a file that exists until OnChange succeeds, so that a later run makes up for this one.
	Marker string
	// A change is rendered once the inputs have been still for Debounce, or after MaxWait if they never are.
	Debounce, MaxWait time.Duration
	// Reload has the template read again.
	Reload <-chan os.Signal
	// Note tells the user of trouble that the job outlasts.
	Note func(format string, args ...any)
}

// A run is the state of a Job that is running.
type run struct {
	Job
	inputs   *inputs
	template *template.Template
	rendered bool // at least once
	owed     bool // a call of OnChange
}

func (j Job) start(ctx context.Context) (*run, error) {
	r := &run{Job: j, inputs: &inputs{ctx: ctx, source: j.Source, allowEmpty: j.AllowEmpty, changed: wake.NewSignal(), watches: map[string]*watch{}}}
	_, err := os.Stat(j.Marker)
	r.owed = err == nil
	return r, r.load()
}

// load reads the template as an editor may have saved it. It changes nothing if it fails.
func (r *run) load() error {
	data, err := config.ReadText(r.Template)
	if err != nil {
		return err
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	if strings.TrimSpace(text) == "" {
		return fault.Invalidf("the template %s is empty", r.Template)
	}
	t, err := parse(r.Template, strings.TrimSuffix(text, "\n")+"\n", r.inputs.functions())
	if err == nil {
		r.template = t
	}
	return err
}

// step brings the output up to date, and makes any call of OnChange that is owed.
func (r *run) step() error {
	r.inputs.nothingToLose = r.Output.IsEmpty()
	text, err := r.inputs.execute(r.template)
	if err != nil {
		return err
	}
	changed, err := r.Output.Replace(text)
	if r.owed = r.owed || changed; err != nil {
		return err
	}
	if r.rendered = true; r.owed && r.OnChange != nil {
		_ = os.WriteFile(r.Marker, nil, 0o600) // The command matters more than the record of it.
		if err = r.OnChange(); err == nil {
			_ = os.Remove(r.Marker)
		}
	}
	r.owed = err != nil
	return err
}

// Once renders a single time. It waits up to patience for its inputs, and for a server that has just started to warm up.
func (j Job) Once(ctx context.Context, patience time.Duration) error {
	r, err := j.start(ctx)
	if err != nil {
		return err
	}
	defer r.inputs.close()
	for began := time.Now(); ; {
		err := r.step()
		left := patience - time.Since(began)
		if errors.Is(err, ErrWarming) && patience != leasing.Forever {
			left += catalog.WarmUp + 2*firstRetry
		}
		if !errors.Is(err, errWaiting) || left <= 0 {
			return err
		}
		if wake.Within(ctx, min(left, firstRetry), r.inputs.changed); ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// Run renders until ctx ends. Before the first result, a faulty template or output is an error.
// From then on the output stays as it is through any trouble.
func (j Job) Run(ctx context.Context) error {
	r, err := j.start(ctx)
	if err != nil {
		return err
	}
	defer r.inputs.close()
	var told []string
	var waitingSince time.Time
	for pause := firstRetry; ; {
		err := r.step()
		waiting, troubles := errors.Is(err, errWaiting), r.inputs.doubts
		if !waiting {
			waitingSince = time.Time{}
		} else if waitingSince.IsZero() {
			waitingSince = time.Now()
		}
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil && !r.rendered && !waiting && !errors.Is(err, space.ErrNoMatch):
			return err
		case waiting && time.Since(waitingSince) >= cli.ServerRound:
			troubles = append(troubles, "waiting: "+err.Error())
		case err != nil && !waiting:
			troubles = append(troubles, err.Error()+"\nit will be tried again")
		}
		for i, trouble := range troubles {
			if !slices.Contains(told, trouble) && !slices.Contains(troubles[:i], trouble) {
				r.Note("%s", trouble)
			}
		}
		told = troubles

		var retry <-chan time.Time
		if err != nil && !waiting {
			retry, pause = time.After(pause), min(2*pause, lastRetry)
		} else if pause = firstRetry; waiting || len(troubles) > 0 {
			retry = time.After(pause)
		}
		r.await(ctx, retry, r.rendered && !waiting)
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// await returns when there is reason to render again.
func (r *run) await(ctx context.Context, retry <-chan time.Time, debounced bool) {
	select {
	case <-r.inputs.changed:
		if debounced {
			r.settle(ctx)
		}
	case <-r.Reload:
		if err := r.load(); err != nil {
			r.Note("reload failed, so the template stays as it was:\n%v", err)
		}
	case <-retry:
	case <-ctx.Done():
	}
}

// settle waits for a burst of changes to end.
func (r *run) settle(ctx context.Context) {
	for latest := time.After(r.MaxWait); ; {
		select {
		case <-r.inputs.changed:
			continue
		case <-time.After(r.Debounce):
		case <-latest:
		case <-ctx.Done():
		}
		return
	}
}
