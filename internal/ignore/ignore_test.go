package ignore

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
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

// newRepository is one for a user with no settings of their own.
func newRepository(t *testing.T) string {
	if testing.Short() {
		t.Skip("needs git")
	}
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	dir := must(filepath.EvalSymlinks(t.TempDir()))
	git(dir, "init", "-q")
	return dir
}

func git(dir string, args ...string) {
	if out, err := exec.Command("git", append([]string{"-C", dir}, args...)...).CombinedOutput(); err != nil {
		panic(string(out))
	}
}

// write takes files spelt "name" or "name=content".
func write(dir string, files ...string) {
	for _, file := range files {
		name, content, _ := strings.Cut(file, "=")
		check(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		check(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
}

// kept lists the files below dir that are not ignored.
func kept(dir string) (files []string) {
	matcher := must(New(dir))
	check(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == dir:
		case must(matcher.Ignores(path, entry.IsDir())):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case !entry.IsDir():
			files = append(files, path[len(dir)+1:])
		}
		return err
	}))
	return files
}

func wantKept(t *testing.T, dir, want string) {
	t.Helper()
	files := slices.DeleteFunc(kept(dir), func(name string) bool {
		return strings.Contains(name, ".git/") || strings.HasSuffix(name, "ignore")
	})
	if got := strings.Join(files, " "); got != want {
		t.Errorf("%s: got %q, want %q", filepath.Base(dir), got, want)
	}
}

func TestItAgreesWithGitCheckIgnore(t *testing.T) {
	repo := newRepository(t)
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	names := []string{"ab", "a.o", ".env", "B", "é", "a b", "x ", "#c", "!d", "[a]", "-", "1", `c\d`}
	globs := slices.Concat(names, []string{
		"a", "b", "a", "b", "*", "**", "**", "***", "?", "??", "a*", "*.o", "*b*", "**b", "[ab]", "[!a]", "[^a-b]*", "[a-]",
		"[]a]", "[b-a]", "[a",
		"[[:digit:][:upper:]]", "[[:nope:]]", `[\]-a]*`, "a[/]b", `\#c`, `\!d`, `x\ `, `\[a]`, `c\\d`, `a\`, "{ab,B}", "*[[:space:]]*",
	})
	const cases = 150
	var files []string
	for i := range cases {
		for _, dir := range []string{"", "a/", "a/b/", "b/", "b/a/b/"} {
			for range 3 {
				files = append(files, fmt.Sprintf("%d/%s%s", i, dir, pick(names)))
			}
			var lines []string
			for range random.IntN(4) {
				line := pick(globs)
				for random.IntN(3) == 0 {
					line += "/" + pick(globs)
				}
				lines = append(lines, pick([]string{"", "", "", "/", "!", "!/"})+line+pick([]string{"", "", "", "/", "  "}))
			}
			if lines != nil {
				write(repo, fmt.Sprintf("%d/%s.gitignore=%s", i, dir, strings.Join(lines, pick([]string{"\n", "\r\n"}))))
			}
		}
	}
	write(repo, files...)
	write(repo, ".git/info/exclude=1/B\n!-\n")
	write(os.Getenv("HOME"), ".config/git/ignore=-\n.env\n")
	git(repo, "add", "-f", "--", "*7/*/ab")

	ask := exec.Command("git", "-C", repo, "check-ignore", "-z", "--stdin")
	ask.Stdin = strings.NewReader(strings.Join(files, "\x00"))
	ignored, ours := strings.Split(string(must(ask.Output())), "\x00"), kept(repo)
	if len(ignored) < len(files)/10 {
		t.Fatalf("git ignores only %d of %d files", len(ignored), len(files))
	}
	for _, file := range files {
		if byGit := slices.Contains(ignored, file); byGit == slices.Contains(ours, file) {
			t.Errorf("%q: git ignores it: %v", file, byGit)
		}
	}
}

func TestAFolderThatIsNamedKeepsTheRulesFromAbove(t *testing.T) {
	repo := newRepository(t)
	write(repo, ".gitignore=.env\n/src/gen\nbuild/\ndist/*\n")
	write(repo, "src/.env", "src/gen/x", "src/main", "build/.env", "build/a/out", "dist/.env", "dist/out")
	wantKept(t, repo, "src/main")
	wantKept(t, repo+"/src", "main")
	wantKept(t, repo+"/build", "a/out")
	wantKept(t, repo+"/build/a", "out")
	wantKept(t, repo+"/dist", "out")

	write(repo, "inner/.env", "inner/.gitignore=x", "inner/x")
	git(repo+"/inner", "init", "-q")
	wantKept(t, repo+"/inner", ".env")
	check(os.RemoveAll(repo + "/.git"))
	wantKept(t, repo+"/src", ".env gen/x main")
}

func TestHutchignoreHasTheLastWord(t *testing.T) {
	repo := newRepository(t)
	write(repo, ".gitignore=*.bin\nvendor/", ".hutchignore=!model.bin\n!vendor/\nprivate")
	write(repo, "a.bin", "model.bin", "vendor/x", "sub/private", "sub/.gitignore=!private")
	git(repo, "add", "sub")
	wantKept(t, repo, "model.bin vendor/x")
}

func TestARepositoryStaysWhole(t *testing.T) {
	repo := newRepository(t)
	write(repo, ".gitignore=*", ".hutchignore=HEAD\n.git/config")
	if files := kept(repo); !slices.Contains(files, ".git/HEAD") || slices.Contains(files, ".git/config") {
		t.Errorf("got %q", files)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, saved := range []string{
		".env\nb", "\ufeff.env\r\nb\r\n", ".env \rb\r", "\xff\xfe.\x00e\x00n\x00v\x00\r\x00\n\x00b\x00", ".env\n# caf\xe9\nb",
	} {
		dir := must(filepath.EvalSymlinks(t.TempDir()))
		write(dir, ".gitignore="+saved, ".env", "a", "b")
		wantKept(t, dir, "a")
	}
}
