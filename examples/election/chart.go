package main

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/djinn/djinn/channel/ring"
)

// The plot's edges in pixels. Both axes are logarithmic.
const (
	left, right  = 80.0, 590.0
	top, bottom  = 70.0, 430.0
	decades      = 6
	labelSpacing = 15.0
)

var (
	colours = map[ring.Algorithm]string{ring.Flooding: "#c2410c", ring.Phased: "#1d4ed8"}
	dashes  = map[string]string{"worst": "none", "random": "7 4", "best": "2 3"}
)

func xOf(n int) float64 {
	return left + (right-left)*(math.Log2(float64(n))-1)/(math.Log2(largestRing)-1)
}

func yOf(messages int) float64 { return bottom - (bottom-top)*math.Log10(float64(messages))/decades }

// chart draws messages against ring size as SVG.
func chart(all []series) []byte {
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="800" height="490" viewBox="0 0 800 490" font-family="sans-serif" font-size="13" fill="#333">
<title>Messages to elect a leader, against the size of the ring</title>
<rect width="800" height="490" fill="#fff"/>
<text x="%[1]v" y="28" font-size="17" font-weight="bold">Messages until the leader knows</text>
<text x="%[1]v" y="48">For the worst and best order of IDs, and the mean of %[2]d random orders. Both axes are logarithmic.</text>
<text x="%[3]v" y="474" text-anchor="middle">Devices in the ring, N</text>
`, left, randomOrders, (left+right)/2)
	for decade, messages := 0, 1; decade <= decades; decade, messages = decade+1, messages*10 {
		fmt.Fprintf(&svg, `<path d="M%v %.1fH%v" stroke="#ddd"/><text x="%v" y="%.1f" text-anchor="end">%d</text>`+"\n",
			left, yOf(messages), right, left-8, yOf(messages)+4, messages)
	}
	for n := 2; n <= largestRing; n *= 2 {
		fmt.Fprintf(&svg, `<path d="M%.1f %vv5" stroke="#999"/><text x="%.1[1]f" y="%[3]v" text-anchor="middle">%d</text>`+"\n",
			xOf(n), bottom, bottom+20, n)
	}
	for _, s := range all {
		fmt.Fprintf(&svg, `<polyline fill="none" stroke="%s" stroke-width="2" stroke-dasharray="%s" points="`, colours[s.algorithm], dashes[s.order])
		for i, n := range sweepSizes() {
			fmt.Fprintf(&svg, "%.1f,%.1f ", xOf(n), yOf(s.messages[i]))
		}
		fmt.Fprintln(&svg, `"/>`)
	}
	labelLines(&svg, all)
	fmt.Fprintln(&svg, "</svg>")
	return svg.Bytes()
}

// labelLines names each line at its right end, moving labels down where they would collide.
func labelLines(svg *bytes.Buffer, all []series) {
	last := func(s series) int { return s.messages[len(s.messages)-1] }
	y := 0.0
	for _, s := range slices.SortedFunc(slices.Values(all), func(a, b series) int { return last(b) - last(a) }) {
		y = max(yOf(last(s)), y+labelSpacing)
		fmt.Fprintf(svg, `<text x="%v" y="%.1f" fill="%s">%v, %s: %d</text>`+"\n", right+8, y+2, colours[s.algorithm], s.algorithm, s.order, last(s))
	}
}
