package api

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"iter"
	"slices"
	"strings"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

const (
	previewRows = 200
	// A preview stops reading at listingBudget, and counts this much for each tuple beyond its size.
	readOverhead = 256
	// A tuple above wholeSize is cut to a few fields of a few letters.
	wholeSize, cutFields, cutLetters = 1024, 12, 80
)

// A preview is a look at a space that stays small however large its tuples are.
type preview struct {
	Rows []previewRow `json:"rows"`
	// Matches counts them all if Complete, and otherwise those among the Examined oldest.
	Matches  int  `json:"matches"`
	Complete bool `json:"complete"`
	Examined int  `json:"examined"`
	// Read is what the look cost the store, in bytes.
	Read int `json:"read"`
	// Hint says that a plain comparison misjudges a version.
	Hint string `json:"hint,omitempty"`
}

type previewRow struct {
	// Key stays the row's own as others come and go, but for its equals.
	Key string `json:"key"`
	space.Entry
	Bytes int  `json:"bytes"`
	Cut   bool `json:"cut,omitempty"`
}

// A previewSource is the tuples of a space that are in one state.
type previewSource struct {
	entries iter.Seq2[space.Entry, error]
	// counted is a space whose own count is that of the entries, if there is one.
	counted *space.Space
	named   bool
}

func (r *Request) previewSource(ctx context.Context, template tuple.Template) (previewSource, error) {
	switch in, state := r.space(), r.Params.Get("state"); cmp.Or(state, "tuples") {
	case "tuples":
		return previewSource{entries: func(yield func(space.Entry, error) bool) {
			in.Contents(ctx, template)(func(t tuple.Tuple, err error) bool { return yield(space.Entry{Tuple: t}, err) })
		}, counted: in}, nil
	case "failed":
		return previewSource{entries: space.Failures(ctx, in, template), counted: r.store.Space(r.Params.Get("space") + wire.FailedSuffix)}, nil
	case "claimed":
		return previewSource{entries: space.Claims(ctx, in, template)}, nil
	case "delayed":
		return previewSource{entries: space.Delayed(ctx, in, template)}, nil
	case "values":
		values, err := space.Values(ctx, in)
		return previewSource{entries: valueEntries(values, template), named: true}, err
	default:
		return previewSource{}, fault.Invalidf("state=%q is not tuples, claimed, delayed, failed or values", state)
	}
}

// valueEntries yields the values that match, each as a tuple with the fields name and value.
func valueEntries(values []space.Value, template tuple.Template) iter.Seq2[space.Entry, error] {
	return func(yield func(space.Entry, error) bool) {
		for _, v := range values {
			t, err := tuple.New("Value", tuple.Fields{"name": v.Name, "value": v.Value})
			if err != nil { // The value alone is at a limit of tuples.
				t, err = tuple.New("Value", tuple.Fields{"name": v.Name, "value": shortened(v.Value.String())})
			}
			if (err != nil || template.Matches(t)) && !yield(space.Entry{Tuple: t}, err) {
				return
			}
		}
	}
}

func previewSpace(r *Request) (any, error) {
	template, words, key := r.tupleTemplate(), collect.Map(r.Params["word"], strings.ToLower), r.Params.Get("key")
	return answer(r, 0, func(ctx context.Context) (preview, error) {
		source, err := r.previewSource(ctx, template)
		if err != nil {
			return preview{}, err
		}
		storeCounts := source.counted != nil && len(words) == 0 && key == ""
		p, err := source.read(words, key, storeCounts)
		if err == nil && key == "" {
			p.Hint = r.previewHint(template, p.Rows)
		}
		if err != nil || p.Complete || !storeCounts {
			return p, err
		}
		count, err := source.counted.Count(ctx, template)
		p.Matches, p.Complete = max(count, p.Matches), true
		return p, err
	})
}

func previewMailbox(r *Request) (any, error) {
	op := wire.Op{Kind: wire.Scan, Space: wire.MailboxPrefix + r.Params.Get("mailbox"), Templates: make([]tuple.Template, 1), Max: previewRows + 1}
	return answer(r, 0, func(ctx context.Context) (preview, error) {
		return previewSource{entries: func(yield func(space.Entry, error) bool) {
			for more := true; more; more = op.After != 0 {
				page, err := (*client.Rows)(r.store).First().Query(ctx, op)
				if err != nil {
					yield(space.Entry{}, err)
					return
				}
				if slices.ContainsFunc(page.Tuples, func(t tuple.Tuple) bool { return !yield(space.Entry{Tuple: t}, nil) }) {
					return
				}
				op.After, op.Through = page.Number, page.More().Through
			}
		}}.read(nil, "", true)
	})
}

// read lists the entries that have all the words, or if key is given that one whole.
// With rowsOnly it does not go on to count the matches that it has no room for.
func (s previewSource) read(words []string, key string, rowsOnly bool) (preview, error) {
	p, equals := preview{Rows: []previewRow{}}, map[string]int{}
	for entry, err := range s.entries {
		if err != nil || p.Read > listingBudget || rowsOnly && len(p.Rows) == previewRows {
			return p, err
		}
		p.Examined++
		p.Read += entry.Tuple.Size() + readOverhead
		if !hasWords(entry, words) {
			continue
		}
		if p.Matches++; p.Matches > previewRows {
			continue
		}
		switch row := (previewRow{Key: s.keyOf(entry.Tuple, equals), Entry: entry, Bytes: entry.Tuple.Size()}); key {
		case row.Key:
			return preview{Rows: []previewRow{row}, Matches: 1, Complete: true, Examined: p.Examined, Read: p.Read}, nil
		case "":
			p.Rows = append(p.Rows, row.cutDown())
		}
	}
	p.Complete = true
	return p, nil
}

// keyOf counts in equals how often it has seen each tuple.
func (s previewSource) keyOf(t tuple.Tuple, equals map[string]int) string {
	if name, _ := t.Get("name"); s.named {
		return "=" + name.String()
	}
	hash := fnv.New64a()
	hash.Write([]byte(t.String()))
	sum := fmt.Sprintf("%x", hash.Sum64())
	equals[sum]++
	return fmt.Sprint(sum, "-", equals[sum])
}

func hasWords(e space.Entry, words []string) bool {
	if len(words) == 0 {
		return true
	}
	lines := []string{e.Tuple.Type(), e.Worker, e.Failure.Worker, e.Failure.Error}
	for name, value := range e.Tuple.Fields() {
		lines = append(lines, name+"="+value.String())
	}
	text := strings.ToLower(strings.Join(lines, "\n"))
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

func (row previewRow) cutDown() previewRow {
	if row.Bytes <= wholeSize {
		return row
	}
	fields := tuple.Fields{}
	for name, value := range row.Tuple.Fields() {
		if len(fields) == cutFields {
			break
		}
		if text := value.String(); len(text) > cutLetters {
			fields[shortened(name)] = shortened(text)
		} else {
			fields[shortened(name)] = value
		}
	}
	row.Tuple, row.Cut = tuple.Must(row.Tuple.Type(), fields), true
	return row
}

func shortened(text string) string {
	if start := fmt.Sprintf("%.*s", cutLetters, text); start != text {
		return start + "…"
	}
	return text
}
