package e2e

import (
	"archive/tar"
	"bytes"
	"encoding/base64"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const (
	// What setcap cap_dac_read_search+ep stores: the program may read any file.
	readAnything = "\x01\x00\x00\x02\x04\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	// What Linux stores for user::rw-,user:1234:r--,group::---,mask::r--,other::---.
	sharedWith1234 = "\x02\x00\x00\x00\x01\x00\x06\x00\xff\xff\xff\xff\x02\x00\x04\x00\xd2\x04\x00\x00" +
		"\x04\x00\x00\x00\xff\xff\xff\xff\x10\x00\x04\x00\xff\xff\xff\xff\x20\x00\x00\x00\xff\xff\xff\xff"
)

// prober is a shell of a few words. Each argument is a verb with its operands, and it prints a line for those that read.
const prober = `package main

import ("encoding/base64"; "fmt"; "os"; "os/exec"; "path/filepath"; "strings"; "syscall")

func main() {
	for _, line := range os.Args[1:] {
		w := strings.Fields(line)
		var out []byte
		var err error
		switch w[0] {
		case "cat": out, err = os.ReadFile(w[1])
		case "as": out, err = exec.Command(w[1], "cat "+w[2]).Output()
		case "ls": names, _ := filepath.Glob(w[1]); out = []byte(fmt.Sprint(names))
		case "get": out = make([]byte, 99); var n int; n, err = syscall.Getxattr(w[1], w[2], out); out = out[:max(n, 0)]
		case "set": value, _ := base64.StdEncoding.DecodeString(w[3]); err = syscall.Setxattr(w[1], w[2], value, 0)
		case "cp": content, _ := os.ReadFile(w[1]); err = os.WriteFile(w[2], content, 0o755)
		case "mv": err = os.Rename(w[1], w[2])
		case "rm": err = os.RemoveAll(w[1])
		case "mkdir": err = os.Mkdir(w[1], 0o755)
		}
		if err != nil { out = []byte(err.Error()) }
		if len(out) > 0 { fmt.Println(strings.TrimSpace(string(out))) }
	}
}`

// importProber imports an image with that program as /plain, and as /capable with a capability.
func (n *node) importProber(name string) {
	t := n.t
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", "probe", n.file("probe.go", prober))
	build.Dir, build.Env = n.dir, append(os.Environ(), "CGO_ENABLED=0")
	must(t, build.Run())
	program := readFile(t, n.dir+"/probe")
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	add := func(name string, mode int64, content string, attributes ...string) {
		header := &tar.Header{Name: name, Mode: mode, Size: int64(len(content)), PAXRecords: map[string]string{}}
		for ; len(attributes) > 0; attributes = attributes[2:] {
			header.PAXRecords["SCHILY.xattr."+attributes[0]] = attributes[1]
		}
		must(t, w.WriteHeader(header))
		_, err := io.WriteString(w, content)
		must(t, err)
	}
	add("plain", 0o755, program)
	add("capable", 0o755, program, "security.capability", readAnything)
	add("private", 0o600, "root's")
	add("shared", 0o640, "by ACL", "system.posix_acl_access", sharedWith1234, "user.large", strings.Repeat("x", 5000), "user.note", "noted")
	add("forged", 0o644, "its own", "trusted.overlay.metacopy", "", "trusted.overlay.redirect", "/private")
	add("usr/lib/jvm/any/lib/security/cacerts", 0o644, "") // for the guest to add its CA to
	for _, file := range []string{"gone", "moved/a", "emptied/a", "merged/a", "merged/gone"} {
		add("data/"+file, 0o644, file)
	}
	must(t, w.Close())
	n.ok("image", "import", n.file("root.tar", packed.String()), name)
}

func TestMetadataSurvivesImportAndCommit(t *testing.T) {
	t.Parallel()
	n := stoppedNode(t, "")
	n.start()
	n.importProber("first")
	probe := func(image, user string, words ...string) string {
		return n.ok(append([]string{"run", "--image", image, "--name", image + "-" + user, "-u", user, "--", "/plain"}, words...)...)
	}
	checkMetadata := func(image string, more ...string) string {
		const want = "open /private: permission denied\nroot's\nby ACL\nnoted\nits own"
		got := probe(image, "1234", append([]string{"cat /private", "as /capable /private", "cat /shared", "get /shared user.note", "cat /forged"}, more...)...)
		rest, ok := strings.CutPrefix(got, want)
		if !ok {
			t.Errorf("in %s, a user got:\n%s\nwant:\n%s", image, got, want)
		}
		return strings.TrimSpace(rest)
	}
	checkMetadata("first")

	encode := base64.StdEncoding.EncodeToString
	ca := probe("first", "root", "cat /etc/hutch/ca.pem", "cp /etc/ssl/certs/ca-certificates.crt /copied.pem",
		"cp /plain /added", "set /added security.capability "+encode([]byte(readAnything)),
		"cp /forged /granted", "set /granted system.posix_acl_access "+encode([]byte(sharedWith1234)),
		"rm /data/gone", "rm /data/merged/gone", "cp /forged /data/merged/.wh.a", "mv /data/moved /data/renamed",
		"rm /data/emptied", "mkdir /data/emptied", "cp /forged /task/left", "cp /forged /tmp/left")
	n.ok("image", "commit", "first-root", "second")
	equal(t, "what the commit changed", checkMetadata("second", "as /added /private", "cat /granted", "ls /data/*", "ls /data/*/*", "ls /*/left"),
		"root's\nits own\n[/data/emptied /data/merged /data/renamed]\n[/data/merged/.wh.a /data/merged/a /data/renamed/a]\n[]")
	n.wantNoCA("second", ca)
}

// imageFile returns the bytes of an imported image.
func (n *node) imageFile(name string) string {
	n.t.Helper()
	for _, image := range decode[[]struct{ Name, Digest string }](n, "image", "ls") {
		if image.Name == name {
			return readFile(n.t, n.home+"/images/"+strings.TrimPrefix(image.Digest, "sha256:")+".erofs")
		}
	}
	n.t.Fatalf("there is no image %s", name)
	return ""
}

// wantNoCA looks for a certificate in an image: as PEM, in one line of base64, and as it is.
func (n *node) wantNoCA(image, pem string) {
	n.t.Helper()
	_, lines, _ := strings.Cut(pem, "-----BEGIN CERTIFICATE-----\n")
	lines, _, _ = strings.Cut(lines, "\n-----END")
	der, err := base64.StdEncoding.DecodeString(lines)
	if err != nil || len(der) == 0 {
		n.t.Fatalf("no certificate in %q: %v", pem, err)
	}
	content := n.imageFile(image)
	for _, form := range []string{lines, base64.StdEncoding.EncodeToString(der), string(der)} {
		if strings.Contains(content, form) {
			n.t.Errorf("image %s holds the guest's CA, as %.30q", image, form)
		}
	}
}
