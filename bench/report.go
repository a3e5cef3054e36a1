package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

type results struct {
	samples  map[source][]float64
	failures map[setup]error
}

// quantile sorts values.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	slices.Sort(values)
	return values[min(int(q*float64(len(values))), len(values)-1)]
}

func (r results) median(s source) float64 { return quantile(r.samples[s], 0.5) }

// cell gives the median, half the range as a part of it, and a rate's 99th percentile.
func (r results) cell(s source, unit string) string {
	samples, median := r.samples[s], r.median(s)
	switch {
	case len(samples) == 0:
		return "not measured"
	case math.IsInf(median, 1):
		return "never"
	case unit != "/s":
		unit = " " + unit
	}
	text := number(median) + unit
	if len(samples) > 1 {
		spread := (slices.Max(samples) - slices.Min(samples)) / 2 / max(median, math.SmallestNonzeroFloat64)
		text += fmt.Sprintf(" ±%.0f%%", 100*min(spread, 9.99))
	}
	if p99 := r.median(source{s.setup, s.figure + p99Suffix}); !math.IsNaN(p99) {
		text += ", p99 " + number(p99/1000) + " ms"
	}
	return text
}

// outcome is the number that the row's target bounds. It is NaN if a suite failed.
func (r results) outcome(w row) (value float64, holds bool) {
	if value = r.median(w.ours); w.peer != "" {
		value /= r.median(w.theirs)
	}
	return value, w.atMost && value <= w.target || !w.atMost && value >= w.target
}

// number keeps three significant digits.
func number(v float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	text := strconv.FormatFloat(rounded, 'f', -1, 64)
	for i := len(text) - 3; rounded >= 1000 && i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func render(rows []row, r results) string {
	var out strings.Builder
	out.WriteString("| Work | Djinn | Beside | Ratio | Target | |\n|---|---|---|---|---|---|\n")
	for _, w := range rows {
		value, holds := r.outcome(w)
		beside, ratio, target := "", "", "≥ "
		if w.atMost {
			target = "≤ "
		}
		if target += number(w.target); w.peer == "" {
			target += " " + w.unit
		} else {
			beside, ratio, target = w.peer+": "+r.cell(w.theirs, w.unit), number(value)+"×", target+"×"
		}
		verdict := "**miss**"
		switch {
		case math.IsNaN(value):
			ratio, verdict = "", "**failed**"
		case w.target == 0:
			target, verdict = "", ""
		case holds:
			verdict = "holds"
		}
		fmt.Fprintf(&out, "| %s | %s | %s | %s | %s | %s |\n", w.name, r.cell(w.ours, w.unit), beside, ratio, target, verdict)
	}
	return out.String()
}
