package doctor

import (
	"slices"
	"strings"
)

// Problems turns those of a node's problems into findings that the others do not tell of already.
func Problems(problems []string, others []Finding) (findings []Finding) {
	const most, remedy = 50, "Mend what the message names. hutch fleet journal shows when it began."
	for i, problem := range problems {
		if len(findings) == most {
			return append(findings, found(Warning, "node-problem", "%d more problems are left out", len(problems)-i).remedy(remedy))
		}
		finding := found(Warning, "node-problem", "%s", problem).remedy(remedy)
		if !slices.ContainsFunc(others, func(f Finding) bool { return strings.Contains(f.Summary, finding.Summary) }) {
			findings = append(findings, finding)
		}
	}
	return findings
}
