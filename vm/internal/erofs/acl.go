package erofs

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// An ACL, as an extended attribute, is its version and then entries in the order of their tags.
const (
	aclVersion   = "\x02\x00\x00\x00"
	aclEntrySize = 8
	aclNoID      = math.MaxUint32
)

type aclEntry struct {
	tag, permissions uint16
	id               uint32
}

// aclTags has the tag of each class, and that of its entries which name someone.
var aclTags = map[string]struct{ plain, named uint16 }{"user": {1, 2}, "group": {4, 8}, "mask": {16, 0}, "other": {32, 0}}

func isACL(value string) bool {
	entries, ok := strings.CutPrefix(value, aclVersion)
	if !ok || len(entries)%aclEntrySize != 0 {
		return false
	}
	for entry := range slices.Chunk([]byte(entries), aclEntrySize) {
		if !slices.Contains([]uint16{1, 2, 4, 8, 16, 32}, le.Uint16(entry)) {
			return false
		}
	}
	return true
}

// parseACL converts the text that tar --acls writes, such as "user::rw-,user:1000:r--,group::---,mask::r--,other::---".
// It leaves out an entry that gives a name and no number, since that name is from another machine.
func parseACL(text string) (string, error) {
	var entries []aclEntry
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Split(strings.TrimSpace(line), ":")
		tags, known := aclTags[fields[0]]
		if !known || len(fields) < 3 || strings.Trim(fields[2], "rwx-") != "" {
			return "", fmt.Errorf("its ACL has the malformed entry %.100q", line)
		}
		entry := aclEntry{tag: tags.plain, id: aclNoID}
		for bit, letter := range "xwr" {
			if strings.ContainsRune(fields[2], letter) {
				entry.permissions |= 1 << bit
			}
		}
		if who := fields[1]; who != "" {
			if len(fields) > 3 { // bsdtar and star add the number
				who = fields[3]
			}
			id, err := strconv.ParseUint(who, 10, 32)
			if err != nil {
				continue
			}
			entry.tag, entry.id = tags.named, uint32(id)
		}
		entries = append(entries, entry)
	}
	slices.SortStableFunc(entries, func(a, b aclEntry) int { return cmp.Or(cmp.Compare(a.tag, b.tag), cmp.Compare(a.id, b.id)) })
	b := []byte(aclVersion)
	for _, entry := range entries {
		b = le.AppendUint32(le.AppendUint16(le.AppendUint16(b, entry.tag), entry.permissions), entry.id)
	}
	return string(b), nil
}
