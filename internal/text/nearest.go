package text

import "strings"

// Nearest returns the known word that word is most likely a typo of, or "" if none is close.
func Nearest(word string, known []string) string {
	const longest = 128 // keeps the quadratic comparison cheap
	if word == "" || len(word) > longest {
		return ""
	}
	typed := []rune(strings.ToLower(word))
	best, bestCost := "", max(1, len(typed)/3)+1
	for _, candidate := range known {
		if cost := edits(typed, []rune(strings.ToLower(candidate))); cost < bestCost {
			best, bestCost = candidate, cost
		}
	}
	if best != "" {
		return best
	}
	for _, candidate := range known {
		a, b := string(typed), strings.ToLower(candidate)
		if min(len(a), len(b)) >= 3 && (strings.HasPrefix(a, b) || strings.HasPrefix(b, a)) {
			return candidate
		}
	}
	return ""
}

// Hint is the remedy to put in brackets after an unknown word: the nearest one, or else all.
func Hint(word string, known []string) string {
	if nearest := Nearest(word, known); nearest != "" {
		return "did you mean " + nearest + "?"
	}
	return "use one of " + strings.Join(known, ", ")
}

// edits counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func edits(a, b []rune) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range b {
			change := old[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, old[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
