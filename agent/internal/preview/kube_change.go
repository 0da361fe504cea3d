package preview

import (
	"errors"
	"maps"
	"regexp"
)

const (
	lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
	// maxSecretAnnotation is the length of the longest annotation that is shown on a Secret.
	maxSecretAnnotation = 64
	nothingChanges      = "Nothing would change.\n"
)

// change is an object before and after a write, without bookkeeping and secret
// values. Either side may be nil.
type change struct {
	before, after object
	ignoresStatus bool
	uid           string // of the result
	// secretVersion stands in for a Secret's values, whose hash would let a reader test guesses.
	secretVersion string
}

// newChange edits the two objects in place, so the caller must not use them afterwards.
func newChange(before, after object, ignoresStatus, isSecret bool) change {
	c := change{before: before, after: after, ignoresStatus: ignoresStatus, uid: textAt(after, "metadata", "uid")}
	if isSecret {
		c.secretVersion = textAt(before, "metadata", "resourceVersion")
		c.hideSecretValues()
	}
	// This annotation repeats the whole object on one line.
	mask(objectAt(c.before, "metadata", "annotations"), objectAt(c.after, "metadata", "annotations"), lastApplied, "kubectl's copy")
	for _, side := range []object{c.before, c.after} {
		for _, key := range []string{"managedFields", "resourceVersion", "generation", "creationTimestamp", "uid", "selfLink"} {
			delete(objectAt(side, "metadata"), key)
		}
		if ignoresStatus && before != nil { // some kinds take a status when they are created
			delete(side, "status")
		}
	}
	return c
}

func (c *change) hideSecretValues() {
	old, next := objectAt(c.before, "data"), objectAt(c.after, "data")
	isValue := map[string]bool{}
	for key := range keysOf(old, next) {
		isValue[textAt(old, key)], isValue[textAt(next, key)] = true, true
		mask(old, next, key, "hidden")
	}
	// Deployment tools keep copies of the whole object in annotations.
	oldNotes, nextNotes := objectAt(c.before, "metadata", "annotations"), objectAt(c.after, "metadata", "annotations")
	for key := range keysOf(oldNotes, nextNotes) {
		if key != lastApplied && max(len(textAt(oldNotes, key)), len(textAt(nextNotes, key))) > maxSecretAnnotation {
			mask(oldNotes, nextNotes, key, "hidden")
		}
	}
	// A JSON patch can copy a value into a label or an annotation.
	for _, side := range []object{c.before, c.after} {
		if side != nil {
			side["metadata"] = mapLeaves(side["metadata"], func(leaf any) any {
				if s, _ := leaf.(string); s != "" && isValue[s] {
					return "(hidden)"
				}
				return leaf
			})
		}
	}
}

func keysOf(a, b object) object {
	both := object{}
	maps.Copy(both, a)
	maps.Copy(both, b)
	return both
}

// mask replaces the text under key on both sides, and keeps only whether it differs.
func mask(before, after object, key, label string) {
	old, wasThere := before[key].(string)
	next, isThere := after[key].(string)
	if wasThere {
		before[key] = "(" + label + ")"
	}
	if wasThere && old != next {
		label += ", changed"
	}
	if isThere {
		after[key] = "(" + label + ")"
	}
}

func (c change) isTooLarge() bool { return max(yamlSize(c.before, 0), yamlSize(c.after, 0)) > maxYAML }

func (c change) diff() string {
	if c.isTooLarge() {
		return "[not shown: the object is too large to compare]\n"
	}
	before, beforeErr := toYAML(c.before)
	after, afterErr := toYAML(c.after)
	switch {
	case errors.Join(beforeErr, afterErr) != nil:
		return "[not shown: the object cannot be written as YAML]\n"
	case before == after:
		return nothingChanges
	}
	return unified("live", "after", before, after)
}

var (
	// bookkeeping matches the fields that clocks and controllers move on by themselves.
	bookkeeping = regexp.MustCompile(`^/metadata/annotations/(` +
		`deployment\.kubernetes\.io/|deprecated\.daemonset\.|autoscaling\.alpha\.kubernetes\.io/(conditions|current-metrics)|` +
		`control-plane\.alpha\.kubernetes\.io/leader|endpoints\.kubernetes\.io/last-change|kubectl\.kubernetes\.io/last-applied)` +
		`|/(creationTimestamp|deletionTimestamp|timeAdded|renewTime|lastTimestamp|lastHeartbeatTime|lastProbeTime|lastTransitionTime|lastUpdateTime)$`)
	// allocated matches the fields of a Service that the server fills in at random.
	allocated = regexp.MustCompile(`^/spec/(clusterIP|clusterIPs/\d+|healthCheckNodePort|ports/[^/]+/nodePort)$`)
	// tokenVolume matches the name that admission makes up for a pod's token.
	tokenVolume = regexp.MustCompile(`^kube-api-access-[a-z0-9]{5}$`)
)
