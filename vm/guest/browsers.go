package guest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/hutch/hutch/vm/channel"
	"github.com/hutch/hutch/vm/internal/truststore"
)

const firefoxPolicies = "/etc/firefox/policies/policies.json"

// installForBrowsers does not look for browsers, since a task may download one. It does what the image allows.
func installForBrowsers(der []byte) {
	// A policy holds whatever $HOME is. Chromium's headless shell and Electron ignore policies, and need the NSS database.
	policy, _ := json.Marshal(map[string][][]byte{"CACertificates": {der}})
	for _, browser := range []string{"/etc/chromium", "/etc/opt/chrome", "/etc/opt/chrome_for_testing"} {
		_ = replaceFile(browser+"/policies/managed/00-hutch-guest.json", policy)
	}
	// Firefox reads only one file of policies, so ours starts from the image's.
	var existing []byte
	for _, path := range slices.Concat([]string{firefoxPolicies}, findFiles([]string{"/usr/lib*/firefox*/distribution/policies.json"})) {
		if existing == nil {
			existing = readStore(path)
		}
	}
	_ = replaceFile(firefoxPolicies, addFirefoxPolicy(existing))
	for _, home := range findFiles([]string{"/root", "/home/*", "/etc/skel"}) {
		if info, err := os.Stat(home); err == nil {
			owner := info.Sys().(*syscall.Stat_t)
			linkNSSDatabase(home, owner.Uid, owner.Gid)
		}
	}
}

// addFirefoxPolicy returns policies that also have Firefox install the CA.
func addFirefoxPolicy(existing []byte) []byte {
	child := func(parent map[string]any, key string) map[string]any {
		object, ok := parent[key].(map[string]any)
		if !ok {
			object = map[string]any{}
			parent[key] = object
		}
		return object
	}
	var file map[string]any
	if json.Unmarshal(existing, &file) != nil || file == nil {
		file = map[string]any{}
	}
	certificates := child(child(file, "policies"), "Certificates")
	if install, _ := certificates["Install"].([]any); !slices.Contains(install, any(channel.CAFile)) {
		certificates["Install"] = append(install, channel.CAFile)
	}
	merged, _ := json.Marshal(file)
	return merged
}

// nssModule makes NSS open our database beside the user's own.
const nssModule = "library=libsoftokn3.so\nname=" + truststore.CAName + "\nparameters=configdir='sql:" + nssFolder + "' flags=readOnly,noModDB\n\n"

// linkNSSDatabase lists our database in the one that Chromium opens for a user. The user's certificates stay as they are, and an
// image committed from this VM gets no CA that would be stale.
func linkNSSDatabase(home string, uid, gid uint32) {
	if !filepath.IsAbs(home) || belongsToTask(home) {
		return
	}
	if isUsual := home == "/root" || home == "/tmp" || filepath.Dir(home) == "/home"; !isUsual && isEmpty(home) {
		return // programs such as git clone and initdb need their folder empty
	}
	// Chromium prefers the older place if it exists, so to make that would hide a database in the newer one.
	folder := home + "/.pki/nssdb"
	if newer := home + "/.local/share/pki/nssdb"; !exists(folder) && exists(newer) {
		folder = newer
	}
	list := folder + "/pkcs11.txt"
	modules := string(readStore(list))
	if strings.Contains(modules, nssFolder) {
		return
	}
	for _, dir := range []string{filepath.Dir(folder), folder} {
		if os.Mkdir(dir, 0o755) == nil {
			_ = os.Lchown(dir, int(uid), int(gid))
		}
	}
	if modules != "" {
		modules = strings.TrimRight(modules, "\n") + "\n\n"
	}
	if exists(folder) && replaceFile(list, []byte(modules+nssModule)) == nil {
		_ = os.Lchown(list, int(uid), int(gid))
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
