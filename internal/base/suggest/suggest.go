// Package suggest finds the word that someone probably meant.
package suggest

import "strings"

// Closest returns the candidate nearest to word, if one is a likely slip away.
// Letter case is free, and swapping two neighbours counts as one edit.
func Closest(word string, candidates []string) (closest string, ok bool) {
	typed := []rune(strings.ToLower(word))
	best := min(len(typed)/3, 3) + 1
	for _, candidate := range candidates {
		meant := []rune(strings.ToLower(candidate))
		if max(len(typed)-len(meant), len(meant)-len(typed)) >= best {
			continue
		}
		if d := distance(typed, meant); d < best {
			closest, best, ok = candidate, d, true
		}
	}
	return closest, ok
}

// distance is the optimal string alignment distance.
func distance(a, b []rune) int {
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := range a {
		row[0] = i + 1
		for j := range b {
			substitution := last[j]
			if a[i] != b[j] {
				substitution++
			}
			row[j+1] = min(substitution, last[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
		older, last, row = last, row, older
	}
	return last[len(b)]
}
