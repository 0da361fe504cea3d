package transfer

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/archive"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// tarOf takes entries spelt "folder/", "file=content" and "link->target".
func tarOf(entries ...string) *bytes.Buffer {
	var packed bytes.Buffer
	out := tar.NewWriter(&packed)
	for _, entry := range entries {
		header, content := &tar.Header{Typeflag: tar.TypeDir, Name: entry, Mode: 0o755}, ""
		if name, target, ok := strings.Cut(entry, "->"); ok {
			header.Typeflag, header.Name, header.Linkname = tar.TypeSymlink, name, target
		} else if name, rest, ok := strings.Cut(entry, "="); ok {
			header.Typeflag, header.Name, header.Size, content = tar.TypeReg, name, int64(len(rest)), rest
		}
		check(out.WriteHeader(header))
		must(io.WriteString(out, content))
	}
	check(out.Close())
	return &packed
}

func namesIn(packed io.Reader) string {
	var names []string
	for in := tar.NewReader(packed); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(names, " ")
		}
		names = append(names, must(header, err).Name)
	}
}

// newRepository is also the home of a user with no settings of their own.
func newRepository(t *testing.T) string {
	if testing.Short() {
		t.Skip("needs git")
	}
	dir := must(filepath.EvalSymlinks(t.TempDir()))
	t.Setenv("HOME", dir)
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("GIT_TEMPLATE_DIR", "")
	shell(t, dir, "git init -q")
	return dir
}

func shell(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

const (
	head   = "ref: refs/heads/main\n"
	config = "[guest]\nplanted = yes\n"
	hook   = "#!/bin/sh\necho planted\n"
)

// whatGitTakes prints the settings that hold in each folder, and what its pre-commit hook prints.
const whatGitTakes = `find . -type d ! -path '*/.git/*' | while read -r dir; do (
	cd "$dir"; git config --list; hooks=$(git rev-parse --git-path hooks) && "$hooks/pre-commit") 2>&1 || true; done`

func TestGitTakesNoSettingsOrHooksFromACopy(t *testing.T) {
	bare := []string{"b/HEAD=" + head, "b/config=" + config, "b/objects/", "b/refs/"}
	for name, row := range map[string]struct {
		before string
		copies [][]string
	}{
		"config":              {"", [][]string{{".git/config=" + config}}},
		"hook":                {"", [][]string{{".git/hooks/pre-commit=" + hook}}},
		"commondir":           {"", [][]string{{"c/config=" + config, "c/objects/", "c/refs/", ".git/commondir=../c"}}},
		"config.worktree":     {"git config extensions.worktreeConfig true", [][]string{{".git/config.worktree=" + config}}},
		"a new repository":    {"", [][]string{{"n/.git/HEAD=" + head, "n/.git/config=" + config, "n/.git/objects/", "n/.git/refs/"}}},
		"a .git file":         {"", [][]string{append(bare, "w/.git=gitdir: ../b")}},
		"a .git link":         {"", [][]string{append(bare, "w/.git->../b")}},
		"bare":                {"", [][]string{bare}},
		"bare, HEAD last":     {"", [][]string{{bare[3], bare[2], bare[1], bare[0]}}},
		"bare, in two copies": {"", [][]string{bare[:1], bare[1:]}},
		"bare, by links":      {"", [][]string{{"b/HEAD->refs/heads/x", bare[1]}, {"b/objects->.", "b/refs->."}}},
		"bare, by commondir":  {"", [][]string{{"c/config=" + config, "c/objects/", "c/refs/", "b/commondir=../c"}, bare[:1]}},
		"bare, existing":      {"git init -q --bare b", [][]string{{bare[1], "b/hooks/pre-commit=" + hook}}},
		"a separate git dir":  {"git init -q --separate-git-dir store w", [][]string{{"store/config=" + config}}},
		"hooksPath":           {"git config core.hooksPath tools/hooks", [][]string{{"tools/hooks/pre-commit=" + hook}}},
		"above hooksPath":     {"git config core.hooksPath tools/hooks", [][]string{{"x/hooks/pre-commit=" + hook, "tools->x"}}},
		"hooksPath, linked":   {"mkdir x; ln -s x h; git config core.hooksPath h", [][]string{{"x/pre-commit=" + hook}}},
		"hooksPath, nested":   {"git init -q n; git -C n config core.hooksPath h", [][]string{{"n/h/pre-commit=" + hook}}},
		"hooksPath, global":   {"git config --global core.hooksPath '~/h'", [][]string{{"h/pre-commit=" + hook}}},
		"a linked hook":       {"mkdir -p .git/hooks; ln -s ../../check .git/hooks/pre-commit", [][]string{{"check=" + hook}}},
		"an include":          {"git config include.path ../team.cfg", [][]string{{"team.cfg=" + config}}},
		"the user's config":   {"", [][]string{{".gitconfig=" + config, ".config/git/config=" + config}}},
		"the same, by a link": {"", [][]string{{"x/git/config=" + config, ".config->x"}}},
		"the same, linked":    {"ln -s dotfile .gitconfig", [][]string{{"dotfile=" + config}}},
		"Husky": {
			`mkdir -p .husky/_; echo 'sh .husky/pre-commit' > .husky/_/pre-commit; chmod +x .husky/_/*; git config core.hooksPath .husky/_`,
			[][]string{{".husky/pre-commit=" + hook}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			planted := func(unpack func(packed io.Reader, dir string) error) bool {
				dir := newRepository(t)
				shell(t, dir, row.before)
				for _, entries := range row.copies {
					check(unpack(tarOf(append(slices.Clone(entries), "work=done")...), dir))
				}
				must(os.Stat(dir + "/work"))
				return strings.Contains(shell(t, dir, whatGitTakes), "planted")
			}
			if !planted(func(packed io.Reader, dir string) error { return archive.Unpack(packed, dir, nil) }) {
				t.Fatal("git takes nothing even from a plain copy, so this row tests nothing")
			}
			var said string
			if planted(func(packed io.Reader, dir string) error {
				return Unpack(packed, dir, ".", func(line string) { said = line })
			}) {
				t.Error("git takes what the guest wrote")
			}
			if !strings.Contains(said, "left out") {
				t.Errorf("it said %q", said)
			}
		})
	}
}

func TestADestinationAmongGitsFilesIsRefused(t *testing.T) {
	dir := newRepository(t)
	shell(t, dir, "git init -q --bare b; ln -s .git l; git config core.hooksPath h; git init -q b/tree")
	for _, destination := range []string{".git", ".git/hooks", "new/.GIT/x", "b", "b/hooks", "l/hooks", "h", "h/x"} {
		if err := Unpack(tarOf("x=1"), dir+"/"+destination, ".", nil); !strings.Contains(fmt.Sprint(err), "choose another folder") {
			t.Errorf("%s: got %v", destination, err)
		}
	}
	check(Unpack(tarOf("x=1"), dir+"/b/tree", ".", nil))
	check(Unpack(tarOf("x=gitdir: b"), dir+"/w", ".git", func(string) {}))
	if _, err := os.Lstat(dir + "/w/.git"); err == nil {
		t.Error("a file was copied under the name .git")
	}
}

func TestATarIsSafeForAnyProgramToUnpack(t *testing.T) {
	const ordinary = ".gitignore .gitattributes .github/ci.yml app/config app/hooks/x app/objects/x app/refs/x app/HEAD bin/head git/x"
	entries := []string{
		".gitignore=", ".gitattributes=", ".github/ci.yml=", "app/config=", "app/hooks/x=", "app/objects/x=", "app/refs/x=", "app/HEAD=text",
		"bin/head->busybox", "git/x=",
		".git/", ".git/config=", ".GiT/config=", ".git./config=", ".git /config=", "GIT~1/config=", ".g\u200cit/config=", ".gıt/config=",
		".git::$INDEX_ALLOCATION/config=", `a\.git\config=`, ".gitconﬁg=", "sub/.git=gitdir: x", "l->.git/hooks",
		"b/HEAD=" + head, "b/Config=", "b/hooks/x=", "b/objects/", "alias->b", "alias/refs/",
	}
	var sent, download bytes.Buffer
	err := Send(&sent, "", func(w io.Writer, _ Dropped) error {
		_, err := io.Copy(w, tarOf(entries...))
		return err
	})
	said := fmt.Sprint(err)
	if !strings.HasPrefix(said, "some entries were left out: .git: it is") || !strings.HasSuffix(said, "and 6 more") {
		t.Errorf("got %s", said)
	}
	if got := namesIn(&sent); got != ordinary+" b/HEAD alias" {
		t.Errorf("it sent %s", got)
	}
	check(Download(&download, tarOf(entries...)))
	if got := namesIn(&download); got != ordinary+" b/HEAD alias "+noteName {
		t.Errorf("the download has %s", got)
	}
}

func TestSendPassesTheFileThatIsAskedForAndAnyFailure(t *testing.T) {
	var sent bytes.Buffer
	failure := errors.New("the guest went away")
	err := Send(&sent, "sub/.git", func(w io.Writer, _ Dropped) error {
		must(io.Copy(w, tarOf(".git=gitdir: x")))
		return failure
	})
	if !errors.Is(err, failure) || !strings.Contains(sent.String(), "gitdir: x") {
		t.Errorf("got %v, and %d bytes", err, sent.Len())
	}
}

func TestInputsLeaveOutWhatIsIgnoredUnlessItIsNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	shell(t, ".", "printf '.env\nbuild\n' > .gitignore; echo key > .hutchignore; mkdir build; touch .env key main build/out")
	const line = "left out of ., as .gitignore or .hutchignore says: %s (name one outright to copy it)"
	for paths, want := range map[string]string{
		".":            ".gitignore .hutchignore main | " + fmt.Sprintf(line, ".env; build; key"),
		". .env build": ".gitignore .hutchignore main .env build build/out | " + fmt.Sprintf(line, "key"),
		"build/. main": "out main | ",
	} {
		var packed bytes.Buffer
		var said string
		check(must(Inputs{Paths: strings.Fields(paths), Notify: func(line string) { said += line }}.Packer())(&packed))
		if got := namesIn(&packed) + " | " + said; got != want {
			t.Errorf("%s: got %s", paths, got)
		}
	}
}
