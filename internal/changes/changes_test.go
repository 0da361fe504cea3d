package changes

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// tree gives each path its content. That starts with "x:" for a program and "->" for a link. In a layer, "-" deletes and "ignored" is withheld.
type tree map[string]string

func (files tree) packed() *io.SectionReader {
	var packed bytes.Buffer
	out := tar.NewWriter(&packed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		content, program := strings.CutPrefix(files[name], "x:")
		header := &tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			header.Typeflag, header.Linkname, header.Size = tar.TypeSymlink, target, 0
		} else if content == "-" {
			header.Typeflag, header.Size = tar.TypeChar, 0
		} else if content == "ignored" {
			header.Typeflag, header.Size, header.PAXRecords = tar.TypeDir, 0, map[string]string{"HUTCH.withheld": "1"}
		} else if program {
			header.Mode = 0o6777
		}
		if err := out.WriteHeader(header); err != nil {
			panic(err)
		}
		_, _ = io.WriteString(out, content[:header.Size])
	}
	_ = out.Close()
	return io.NewSectionReader(bytes.NewReader(packed.Bytes()), 0, int64(packed.Len()))
}

func (files tree) written(t *testing.T) string {
	dir := t.TempDir()
	for name, content := range files {
		file := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(file), 0o755))
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			must(t, os.Symlink(target, file))
		} else if content, program := strings.CutPrefix(content, "x:"); program {
			must(t, os.WriteFile(file, []byte(content), 0o755))
		} else {
			must(t, os.WriteFile(file, []byte(content), 0o644))
		}
	}
	return dir
}

func expectTree(t *testing.T, dir string, want tree) {
	t.Helper()
	found := tree{}
	must(t, filepath.Walk(dir, func(file string, info fs.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		name, _ := filepath.Rel(dir, file)
		if target, err := os.Readlink(file); err == nil {
			found[name] = "->" + target
			return nil
		}
		content, err := os.ReadFile(file)
		found[name] = map[bool]string{true: "x:"}[info.Mode()&0o100 != 0] + string(content)
		if info.Mode()&^fs.ModePerm != 0 {
			t.Errorf("%s has the mode %v", name, info.Mode())
		}
		return err
	}))
	if !maps.Equal(found, want) {
		t.Fatalf("the folder holds\n%.2000q, want\n%.2000q", found, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// apply takes a comparison to dir, and returns the names that were left out too.
func apply(t *testing.T, c Comparison, dir string) (outcome Outcome, left []string, err error) {
	t.Helper()
	dropped := func(name, _ string) { left = append(left, name) }
	list, err := c.Changes(t.Context(), dropped)
	must(t, err)
	var packed bytes.Buffer
	must(t, WriteTar(&packed, list, c.Applied))
	outcome, err = Apply(&packed, dir, dropped)
	slices.Sort(left)
	return outcome, left, err
}

func randomTree(random *rand.Rand, like tree) tree {
	names := []string{"a", "b c", "ü\"\\", "new\nline", "\xff", ".wh.a"}
	lines := []string{"one\n", "two\r\n", "\n", "--- a/x\n", "@@ -1 +1 @@\n", "\\ No newline\n", "caf\xe9\n", "\r", "last"}
	files := tree{}
	for range 12 {
		name := names[random.IntN(len(names))]
		for random.IntN(2) == 0 {
			name += "/" + names[random.IntN(2)]
		}
		content := strings.TrimPrefix(like[name], "->")
		for range random.IntN(4) * random.IntN(20) {
			at := random.IntN(len(content) + 1)
			if at > 1 || !strings.HasPrefix(content, "x:") {
				content = content[:at] + lines[random.IntN(len(lines))] + content[at:]
			}
		}
		switch random.IntN(8) {
		case 0:
			content = fmt.Sprint("->target", random.IntN(2)) // git itself fails on a loop of links
		case 1:
			content = "x:" + strings.TrimPrefix(content, "x:")
		case 2:
			for range random.IntN(9000) {
				content += string([]byte{byte(random.IntN(256))})
			}
		}
		clashes := func(other string) bool {
			return strings.HasPrefix(other, name+"/") || strings.HasPrefix(name, other+"/")
		}
		if !slices.ContainsFunc(slices.Collect(maps.Keys(files)), clashes) {
			files[name] = content
		}
	}
	return files
}

// layerTo returns the changes that turn base into files.
func layerTo(base, files tree) *io.SectionReader {
	changed := maps.Clone(files)
	for name, content := range base {
		if now, kept := files[name]; !kept {
			changed[name] = "-"
		} else if now == content {
			delete(changed, name)
		}
	}
	return changed.packed()
}

func TestGitApplyAndApplyBothArriveAtTheTasksFiles(t *testing.T) {
	if testing.Short() {
		t.Skip("needs git")
	}
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 1))
			base := randomTree(random, nil)
			from, to := base, randomTree(random, base)
			if seed%2 == 1 {
				from, to = to, randomTree(random, to)
			}
			c := Comparison{Workspace: base.packed(), From: layerTo(base, from), To: layerTo(base, to)}
			list, err := c.Changes(t.Context(), func(name, why string) { t.Errorf("%q is left out: %s", name, why) })
			must(t, err)
			var patch bytes.Buffer
			must(t, WritePatch(t.Context(), &patch, list))
			git := exec.Command("git", "apply", "--whitespace=nowarn")
			git.Dir, git.Stdin, git.Env = from.written(t), bytes.NewReader(patch.Bytes()), []string{"GIT_CONFIG_NOSYSTEM=1"}
			if said, err := git.CombinedOutput(); err != nil {
				t.Fatalf("git apply: %s\n%.1000q", said, &patch)
			}
			expectTree(t, git.Dir, to)

			dir := from.written(t)
			_, _, err = apply(t, c, dir)
			must(t, err)
			expectTree(t, dir, to)
		})
	}
}

func TestAConflictChangesNothingAndNamesTheFiles(t *testing.T) {
	base := tree{"both": "1", "gone": "1", "deleted": "1", "mode": "1", "fine": "1", "dir/old": "1", "linked/file": "1"}
	task := tree{"both": "2", "gone": "2", "deleted": "-", "mode": "2", "fine": "2", "new": "2", "dir": "2", "linked/file": "2", "linked/new": "2"}
	mine := tree{"both": "3", "deleted": "3", "mode": "x:1", "fine": "1", "new": "3", "dir/old": "1", "dir/mine": "3", "linked": "->real", "real/file": "1"}
	dir := mine.written(t)
	_, _, err := apply(t, Comparison{Workspace: base.packed(), To: task.packed()}, dir)
	conflict, ok := errors.AsType[*ConflictError](err)
	if want := "[both deleted dir gone linked/file linked/new mode new]"; !ok || fmt.Sprint(conflict.Names) != want {
		t.Fatalf("got %#v, want the conflicts %s", err, want)
	}
	expectTree(t, dir, mine)
}

func TestASecondApplyBringsWhatIsNewAndKeepsLaterEdits(t *testing.T) {
	base := tree{"again": "1", "back": "1", "mine": "1", "private": "1"}
	dir := base.written(t)
	must(t, os.Chmod(dir+"/private", 0o600))
	task := tree{"again": "2", "back": "2", "mine": "2", "temp": "2", "private": "x:2", "unwanted": "2", "reports/a": "2"}
	first, _, err := apply(t, Comparison{Workspace: base.packed(), To: task.packed()}, dir)
	must(t, errors.Join(err, os.Remove(dir+"/unwanted")))
	must(t, os.WriteFile(dir+"/mine", []byte("edited"), 0o644))

	task = tree{"again": "3", "mine": "2", "private": "x:2", "unwanted": "2", "reports": "ignored"}
	c := Comparison{Workspace: base.packed(), To: task.packed(), Applied: first.Applied}
	second, _, err := apply(t, c, dir)
	must(t, err)
	expectTree(t, dir, tree{"again": "3", "back": "1", "mine": "edited", "private": "x:2", "reports/a": "2"})
	if got := fmt.Sprint(second.Added, second.Modified, second.Deleted, second.Kept); got != "[] [again back] [temp] [mine unwanted]" {
		t.Errorf("it tells of %s", got)
	}
	if info, _ := os.Stat(dir + "/private"); info.Mode() != 0o700 {
		t.Errorf("a private file has the mode %v", info.Mode())
	}

	c.To = tree{"mine": "3"}.packed()
	if _, _, err := apply(t, c, dir); !errors.As(err, new(*ConflictError)) {
		t.Errorf("a new change to an edited file gave %v", err)
	}
}

func TestAHostileGuestCannotReachOutside(t *testing.T) {
	outside := tree{"victim": "safe"}.written(t)
	base := tree{".git/config": "safe", "out": "->" + outside, "half/HEAD": "ref: refs/heads/main"}
	hostile := tree{
		"../victim": "bad", outside + "/victim": "bad", "../../gone": "-", "absolute": "->/etc", "up": "->../x", "inside": "->.", "inside/file": "bad",
		".git/config": "bad", ".git": "-", ".GIT/hooks/pre-commit": "x:bad", "sub/.git": "gitdir: ../half", "config": "->.git/config",
		"half/objects/x": "1", "half/refs/x": "1", "setuid": "x:1",
	}
	want := maps.Clone(base)
	want["inside"], want["setuid"], want["half/objects/x"] = "->.", "x:1", "1"

	t.Run("through the node", func(t *testing.T) {
		dir := base.written(t)
		_, left, err := apply(t, Comparison{Workspace: base.packed(), To: hostile.packed()}, dir)
		must(t, err)
		expectTree(t, dir, want)
		if len(left) != 9 {
			t.Errorf("it tells of %q", left)
		}
	})
	t.Run("a link that it has replaced is not followed", func(t *testing.T) {
		dir := base.written(t)
		_, _, err := apply(t, Comparison{Workspace: base.packed(), To: tree{"out/victim": "new"}.packed()}, dir)
		must(t, err)
		expectTree(t, dir, tree{".git/config": "safe", "out/victim": "new", "half/HEAD": base["half/HEAD"]})
	})
	t.Run("past the node", func(t *testing.T) {
		for name, content := range hostile {
			dir := base.written(t)
			var packed bytes.Buffer
			entry := Change{Name: name, oldID: None}
			must(t, scan(tree{name: content}.packed(), func(_ *tar.Header, v version) error { entry.new = v; return nil }))
			must(t, WriteTar(&packed, []Change{entry, {Name: "fine", oldID: None, new: linkTo("x")}}, nil))
			_, err := Apply(&packed, dir, func(string, string) {})
			must(t, err)
			expected := maps.Clone(base)
			expected["fine"] = "->x"
			if _, harmless := want[name]; harmless && name != ".git/config" || name == "inside/file" || name == "half/refs/x" {
				expected[name] = content
			}
			expectTree(t, dir, expected)
		}
	})
	expectTree(t, outside, tree{"victim": "safe"})
}

func TestADeletedFileNamedHeadHoldsNothingBack(t *testing.T) {
	base := tree{"head": "1", "config/a": "1"}
	dir := base.written(t)
	_, _, err := apply(t, Comparison{Workspace: base.packed(), To: tree{"head": "-", "config/a": "2"}.packed()}, dir)
	must(t, err)
	expectTree(t, dir, tree{"config/a": "2"})
}

func TestAFileOfTooManyLinesIsNotComparedLineByLine(t *testing.T) {
	list, err := Comparison{To: tree{"a": strings.Repeat("\n", maxLines+1)}.packed()}.Changes(t.Context(), nil)
	must(t, err)
	var patch strings.Builder
	must(t, WritePatch(t.Context(), &patch, list))
	if !strings.Contains(patch.String(), "GIT binary patch\nliteral 100001\n") {
		t.Errorf("the patch is %.300q", &patch)
	}
}

func TestADownloadThatIsCutOffChangesNothing(t *testing.T) {
	base := tree{"a": "1", "b": "1"}
	list, err := Comparison{Workspace: base.packed(), To: tree{"a": "2", "b": "2"}.packed()}.Changes(t.Context(), nil)
	must(t, err)
	var packed bytes.Buffer
	must(t, WriteTar(&packed, list, nil))
	dir := base.written(t)
	if _, err := Apply(io.LimitReader(&packed, int64(packed.Len()-1024-600)), dir, nil); err == nil {
		t.Error("half a tar was taken")
	}
	expectTree(t, dir, base)
}

func FuzzLayer(f *testing.F) {
	seed, _ := io.ReadAll(tree{"a": "-", "b/c": "x:2\n", "d": "->b", "../e": "1"}.packed())
	f.Add(seed)
	f.Fuzz(func(t *testing.T, layer []byte) {
		c := Comparison{Workspace: tree{"a/b": "1", "d": "1"}.packed(), To: io.NewSectionReader(bytes.NewReader(layer), 0, int64(len(layer)))}
		list, err := c.Changes(t.Context(), func(string, string) {})
		if err != nil {
			return
		}
		for _, change := range list {
			if !filepath.IsLocal(change.Name) || slices.Contains(strings.Split(change.Name, "/"), ".git") {
				t.Errorf("%q is among the changes", change.Name)
			}
		}
		must(t, WritePatch(t.Context(), io.Discard, list))
	})
}
