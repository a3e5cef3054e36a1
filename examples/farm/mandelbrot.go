package main

import (
	"image/color"
	"math"
)

const (
	width, height = 960, 720
	stripHeight   = 12
	maxSteps      = 1000
	pixelSize     = 3.2 / width
)

// render returns the pixels of the strip that starts at row top.
func render(top int) []byte {
	pixels := make([]byte, 0, width*stripHeight)
	for y := top; y < top+stripHeight; y++ {
		for x := range width {
			pixels = append(pixels, shade(complex(float64(x-width/2)*pixelSize-0.7, float64(y-height/2)*pixelSize)))
		}
	}
	return pixels
}

// shade is 0 inside the set, and outside it grows with the steps that c takes to escape.
func shade(c complex128) byte {
	z := c
	for step := range maxSteps {
		if real(z)*real(z)+imag(z)*imag(z) > 4 {
			return byte(1 + 254*math.Log1p(float64(step))/math.Log(maxSteps))
		}
		z = z*z + c
	}
	return 0
}

// palette runs from black through blue to gold.
func palette() (colors color.Palette) {
	for i := range 256 {
		t := float64(i) / 255
		colors = append(colors, color.RGBA{R: byte(255 * min(1, 3*t*t)), G: byte(230 * min(1, 1.5*t)), B: byte(255 * min(3*t, 1-t)), A: 255})
	}
	return colors
}
