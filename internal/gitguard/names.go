// Package gitguard keeps files from a VM from becoming git's configuration or hooks, which run commands on the host.
package gitguard

import (
	"regexp"
	"strings"
	"unicode"
)

// Why an entry is left out.
const (
	whyGitsOwn = "it is one of git's own files"
	whyLink    = "it links into git's own files"
	whyBare    = "it would make its folder a git repository"
	whyInUse   = "git takes hooks or settings from there"
	whyBelow   = "it is below a link"
)

var (
	ligatures = strings.NewReplacer("ﬀ", "ff", "ﬁ", "fi", "ﬂ", "fl", "ﬃ", "ffi", "ﬄ", "ffl", "ﬅ", "st", "ﬆ", "st", "ß", "ss")
	// shortName matches what FAT and NTFS call some of git's files besides.
	shortName = regexp.MustCompile(`^(git|gitcon|common)~[0-9]+$`)
	longNames = map[string]string{"git": ".git", "gitcon": ".gitconfig", "common": "commondir"}
)

// fold gives one spelling to the names that any of ext4, HFS+, APFS, FAT and NTFS takes for the same.
func fold(name string) string {
	name, _, _ = strings.Cut(name, ":")
	name = strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, name)
	name = ligatures.Replace(strings.TrimRight(name, ". "))
	if short := shortName.FindStringSubmatch(name); short != nil {
		return longNames[short[1]]
	}
	return name
}

// foldedParts splits a path at each separator that some system has.
func foldedParts(path string) (parts []string) {
	for part := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' }) {
		if part != "." {
			parts = append(parts, fold(part))
		}
	}
	return parts
}

// namesGitsOwn reports whether a path leads through a repository's .git or a user's configuration.
func namesGitsOwn(parts []string) bool {
	for i, part := range parts {
		if part == ".git" || part == ".gitconfig" || part == "git" && i > 0 && parts[i-1] == ".config" {
			return true
		}
	}
	return false
}
