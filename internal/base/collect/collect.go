// Package collect holds what package slices lacks.
package collect

import (
	"slices"
	"sort"
)

// Sort is [slices.SortFunc] for where speed does not matter. That one adds about 20 kB to a program for each type of element.
func Sort[T any](list []T, compare func(a, b T) int) {
	sort.Slice(list, func(i, j int) bool { return compare(list[i], list[j]) < 0 })
}

// Map converts every element. The result is never nil.
func Map[T, U any](elements []T, convert func(T) U) []U {
	converted := make([]U, len(elements))
	for i, element := range elements {
		converted[i] = convert(element)
	}
	return converted
}

// Distinct returns a short list without repeats, in its order. It copies only if there are some.
func Distinct[T comparable](list []T) []T {
	for i, v := range list {
		if !slices.Contains(list[:i], v) {
			continue
		}
		kept := slices.Clone(list[:i])
		for _, v := range list[i:] {
			if !slices.Contains(kept, v) {
				kept = append(kept, v)
			}
		}
		return kept
	}
	return list
}
