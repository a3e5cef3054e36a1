package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// draw charts how many times better Djinn is than each other product, on a logarithmic scale.
func draw(rows []row, r results) string {
	const left, top, step, perDoubling, width = 540.0, 46.0, 24.0, 60.0, 960
	x := func(ratio float64) float64 { return left + perDoubling*math.Log2(min(max(ratio, 0.4), 64)) }
	var bars strings.Builder
	y := top
	for _, w := range rows {
		ratio, holds := r.outcome(w)
		target := w.target
		if w.atMost {
			ratio, target = 1/ratio, 1/target
		}
		if w.peer == "" || w.theirs.suite == "echo" || w.theirs.suite == w.ours.suite && !strings.HasSuffix(w.ours.suite, "discovery") || math.IsNaN(ratio) {
			continue
		}
		colour := "#2f7d6d"
		if w.target == 0 {
			colour, target = "#8a94a3", 1
		} else if !holds {
			colour = "#c2622b"
		}
		fmt.Fprintf(&bars, `<text x="12" y="%.0f">%s <tspan fill="#667">· %s</tspan></text>`+"\n", y+13, html.EscapeString(w.name), html.EscapeString(w.peer))
		fmt.Fprintf(&bars, `<rect x="%.1f" y="%.0f" width="%.1f" height="16" fill="%s"/>`+"\n", min(left, x(ratio)), y, max(math.Abs(x(ratio)-left), 1), colour)
		if w.target != 0 {
			fmt.Fprintf(&bars, `<path d="M%.1f %.0fv20" stroke="#111" stroke-width="2"/>`+"\n", x(target), y-2)
		}
		fmt.Fprintf(&bars, `<text x="%.1f" y="%.0f" font-weight="bold">%s×</text>`+"\n", max(left, x(ratio), x(target))+6, y+13, number(ratio))
		y += step
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %.0f" font-family="sans-serif" font-size="13">`+"\n", width, y+28)
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	svg.WriteString(`<text x="12" y="24" font-size="15" font-weight="bold">Times better than the peer. The black mark is the target; orange misses it, and grey has none.</text>` + "\n")
	for ratio := 0.5; ratio <= 64; ratio *= 2 {
		fmt.Fprintf(&svg, `<path d="M%.1f %.0fV%.0f" stroke="#dde"/><text x="%.1[1]f" y="%.0[4]f" text-anchor="middle" fill="#667">%[5]g×</text>`+"\n",
			x(ratio), top-6, y, y+16, ratio)
	}
	return svg.String() + bars.String() + "</svg>\n"
}
