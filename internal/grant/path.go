package grant

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// reading is one way in which servers turn an escaped path into segments.
type reading struct {
	paramsFirst bool                // ";params" are cut before decoding
	decode      func(string) string // applied before splitting; if nil, each segment is decoded
	backslashes bool                // \ separates segments
	cut         string              // after decoding, each of these ends its segment
	reparsed    bool                // a decoded ? or # ends the path
	folded      bool                // empty segments vanish
}

var readings = []reading{
	{},
	{folded: true},
	{paramsFirst: true, folded: true},
	{decode: decodeOnce},
	{decode: decodeOnce, folded: true},
	{decode: decodeOnce, paramsFirst: true, folded: true},
	{decode: decodeOnce, cut: ";", folded: true},
	{decode: decodeOnce, backslashes: true, folded: true},
	{decode: decodeFully, folded: true},
	{decode: decodeFully, backslashes: true, cut: ";", folded: true},
	{decode: decodeFully, backslashes: true, cut: ";", reparsed: true, folded: true},
}

var pathParams = regexp.MustCompile(`;[^/]*`)

func (how reading) segments(path string) []string {
	if how.paramsFirst {
		path = pathParams.ReplaceAllString(path, "")
	}
	if how.decode != nil {
		path = how.decode(path)
	}
	if how.reparsed {
		path = cutAt(path, "?#")
	}
	if how.backslashes {
		path = strings.ReplaceAll(path, `\`, "/")
	}
	segments := strings.Split(strings.TrimPrefix(path, "/"), "/")
	for i := range segments {
		if how.decode == nil {
			segments[i] = decodeOnce(segments[i])
		}
		segments[i] = cutAt(segments[i], how.cut)
	}
	if how.folded {
		segments = slices.DeleteFunc(segments, func(s string) bool { return s == "" })
	}
	return segments
}

// readPath is a path, or a pattern, under each of the readings.
type readPath []struct {
	exact []string
	loose []string // without letter case, final dots and blanks, or a final slash
}

// read splits a path under each of the readings. Where all must agree, as on most paths, the result has a single entry.
func read(path string) readPath {
	paths := make(readPath, 1)
	if strings.ContainsAny(path, "%;") || strings.Contains(path+"/", "//") {
		paths = make(readPath, len(readings))
	}
	for i := range paths {
		paths[i].exact = readings[i].segments(path)
		for _, segment := range paths[i].exact {
			segment = strings.TrimRightFunc(segment, func(r rune) bool { return r == '.' || isBlank(r) })
			if segment != "" {
				paths[i].loose = append(paths[i].loose, foldCase(segment))
			}
		}
	}
	return paths
}

// pathPattern is a line's path. It is read in the same ways as the paths that it is compared with.
type pathPattern readPath

func parsePathPattern(raw string) (pathPattern, error) {
	path, err := canonicalPath(raw)
	if err != nil {
		return nil, err
	}
	return pathPattern(read(markStars(path))), checkStars(raw)
}

func checkStars(pattern string) error {
	for segment := range strings.SplitSeq(pattern, "/") {
		if segment != "**" && strings.Contains(segment, "**") {
			return fmt.Errorf("** is not a whole segment in %q (write a/** for all below a, or a* within one segment)", clip(segment))
		}
		if strings.ContainsAny(segment, "{}") {
			return fmt.Errorf("%q has braces, which are not a pattern (write * for any segment, and one line for each choice)", clip(segment))
		}
	}
	return nil
}

// allows reports whether the path matches however a server reads it.
func (p pathPattern) allows(path readPath) bool {
	for i := range max(len(p), len(path)) {
		if !matchSegments(p[i%len(p)].exact, path[i%len(path)].exact) {
			return false
		}
	}
	return true
}

// mayMatch reports whether the path matches as any server reads it.
func (p pathPattern) mayMatch(path readPath) bool {
	for i := range max(len(p), len(path)) {
		pattern, path := p[i%len(p)], path[i%len(path)]
		if matchSegments(pattern.loose, path.loose) || matchSegments(pattern.exact, path.exact) {
			return true
		}
	}
	return false
}

// names reports whether the pattern spells out the segment.
func (p pathPattern) names(segment string) bool { return slices.Contains(p[0].exact, segment) }
