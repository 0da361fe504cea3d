package guest

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

type user struct {
	uid, gid uint32
	groups   []uint32
	home     string
}

// findUser reads an image's "user", "uid", "user:group" or "uid:gid".
func findUser(spec string) (user, error) {
	if spec == "" {
		spec = "0"
	}
	name, group, _ := strings.Cut(spec, ":")
	found := user{home: "/tmp"}
	var known bool
	found.uid, known = parseID(name)
	known = known || name == "root"
	if known && found.uid == 0 {
		found.home = "/root"
	}
	for _, row := range readTable("/etc/passwd", 6) {
		if row[0] == name || row[2] == name {
			found.uid, _ = parseID(row[2])
			found.gid, _ = parseID(row[3])
			name, found.home, known = row[0], row[5], true
			break
		}
	}
	if !known {
		return user{}, fmt.Errorf("the image has no user %q: give a numeric id, or set user: root", name)
	}
	gid, known := parseID(group)
	for _, row := range readTable("/etc/group", 4) {
		id, _ := parseID(row[2])
		if row[0] == group {
			gid, known = id, true
		}
		if slices.Contains(strings.Split(row[3], ","), name) {
			found.groups = append(found.groups, id)
		}
	}
	if known {
		found.gid = gid
	} else if group != "" {
		return user{}, fmt.Errorf("the image has no group %q: give a numeric id", group)
	}
	// As in a container, the main group is also a supplementary one, so a setgid program does not drop it.
	if !slices.Contains(found.groups, found.gid) {
		found.groups = append(found.groups, found.gid)
	}
	return found, nil
}

func parseID(s string) (uint32, bool) {
	n, err := strconv.ParseUint(s, 10, 32)
	return uint32(n), err == nil
}

func readTable(path string, columns int) (rows [][]string) {
	content, _ := os.ReadFile(path)
	for line := range strings.Lines(string(content)) {
		if row := strings.Split(strings.TrimSpace(line), ":"); len(row) >= columns {
			rows = append(rows, row)
		}
	}
	return rows
}
