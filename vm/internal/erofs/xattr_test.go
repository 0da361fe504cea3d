package erofs

import (
	"fmt"
	"io/fs"
	"maps"
	"strings"
	"testing"
)

const (
	netRaw = "\x01\x00\x00\x02\x00\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00" // what setcap cap_net_raw+ep stores
	// Linux stores this for user::rw-,user:7:r-x,group::---,mask::r--,other::---.
	sharedWith7 = "\x02\x00\x00\x00\x01\x00\x06\x00\xff\xff\xff\xff\x02\x00\x05\x00\x07\x00\x00\x00" +
		"\x04\x00\x00\x00\xff\xff\xff\xff\x10\x00\x04\x00\xff\xff\xff\xff\x20\x00\x00\x00\xff\xff\xff\xff"
)

// with returns the entry with attributes, given as names and values in turn.
func with(s string, pairs ...string) item {
	it := parse(s)
	it.PAXRecords = map[string]string{}
	for ; len(pairs) > 0; pairs = pairs[2:] {
		it.PAXRecords[xattrRecord+pairs[0]] = pairs[1]
	}
	return it
}

func wantXattrs(t *testing.T, root fs.FS, name string, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for key, value := range stat(root, name).Xattrs {
		got[strings.TrimSuffix(key, ".")] = value // the reader adds a dot to the names of ACLs
	}
	if !maps.Equal(got, want) {
		t.Errorf("%s has %.200q, want %.200q", name, got, want)
	}
}

func TestExtendedAttributes(t *testing.T) {
	text := parse("text=1")
	text.PAXRecords = map[string]string{"SCHILY.acl.access": "user::rw-\ngroup::---\nuser:ada:r-x:7\nuser:bob:rwx\nmask::r--\nother::---\n"}
	root := build(t, []item{
		with("ping=1", capabilityName, netRaw, "user.empty", "", "user.a", "b", accessACLName, sharedWith7, defaultACLName, sharedWith7),
		parse("again=>ping"), text,
		with("shared/", "user.lower", "1"), with("replaced=1", capabilityName, netRaw), with("link->ping", "user.a", "b", "security.ima", "c"),
	}, []item{with("shared/", defaultACLName, sharedWith7), parse("replaced=2")})
	wantXattrs(t, root, "again", map[string]string{capabilityName: netRaw, "user.empty": "", "user.a": "b", accessACLName: sharedWith7})
	wantXattrs(t, root, "text", map[string]string{accessACLName: sharedWith7})
	wantXattrs(t, root, "shared", map[string]string{defaultACLName: sharedWith7})
	wantXattrs(t, root, "replaced", nil)
	wantXattrs(t, root, "link", map[string]string{"security.ima": "c"})
}

func TestAnImageCannotInstructTheOverlay(t *testing.T) {
	for _, name := range []string{
		"trusted.overlay.opaque", "trusted.overlay.redirect", "trusted.overlay.metacopy", "trusted.other", "user.overlay.redirect",
		"security.selinux", "system.nfs4_acl", "overlay.opaque", "user.", "user",
	} {
		root := build(t, []item{with("./", name, "y"), with("d/", name, "y"), with("f=1", name, "y")})
		for _, file := range []string{".", "d", "f"} {
			wantXattrs(t, root, file, nil)
		}
	}
}

// Inline content must share a block with its inode, and attributes push it towards the end of that.
func TestAttributesAroundBlockEdges(t *testing.T) {
	var items []item
	sizes := []int{1, 2, 3, 4, 3900, 3950, 3990, 4000, 4004, 4008, 4012, 4016, 5000, 65535}
	for _, size := range sizes {
		value := strings.Repeat("v", size)
		items = append(items, with(fmt.Sprint(size, "/"), "user.a", value), with(fmt.Sprint(size, "/l->target"), "security.a", value))
	}
	root := build(t, items)
	for _, size := range sizes {
		wantXattrs(t, root, fmt.Sprint(size), map[string]string{"user.a": strings.Repeat("v", size)})
		if target := must(fs.ReadLink(root, fmt.Sprint(size, "/l"))); target != "target" {
			t.Errorf("after %d bytes the link leads to %q", size, target)
		}
	}
}

func TestBadAttributesAreRefused(t *testing.T) {
	large := strings.Repeat("v", 60_000)
	badText := parse("f")
	badText.PAXRecords = map[string]string{"SCHILY.acl.access": "user:7"}
	for _, c := range []struct {
		item item
		want string
	}{
		{with("f", capabilityName, "x"), "malformed"},
		{with("f", capabilityName, netRaw+"1234"), "malformed"},
		{with("f", accessACLName, sharedWith7[:9]), "malformed"},
		{with("f", accessACLName, aclVersion+"12345678"), "malformed"},
		{badText, "malformed entry"},
		{with("f", "user."+strings.Repeat("n", 251), ""), "too long"},
		{with("f", "user.a", large+large), "too long"},
		{with("f", "user.a", large, "user.b", large, "user.c", large), "exceed 128 KiB"},
	} {
		if _, err := write(t, []item{c.item}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	w, header := NewWriter(nil, 0), with("f", "user.a", large).Header
	var err error
	for i := 0; i <= maxXattrBytes/len(large) && err == nil; i++ {
		err = w.Add(&header, nil)
	}
	if err == nil || !strings.Contains(err.Error(), "too many extended attributes") {
		t.Errorf("got %v", err)
	}
}
