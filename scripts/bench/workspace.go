package main

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hutch/hutch/scripts/internal/must"
	"github.com/hutch/hutch/vm/channel"
)

// writeProject makes 20,000 text files of up to 8 KB, in 1,000 folders, and returns their tar.
func writeProject(dir string) []byte {
	for i := range 20_000 {
		file := filepath.Join(dir, fmt.Sprint(i%20), fmt.Sprint(i%1000), fmt.Sprintf("file%d.txt", i))
		must.Do(os.MkdirAll(filepath.Dir(file), 0o755))
		must.Do(os.WriteFile(file, []byte(strings.Repeat(fmt.Sprintf("a line of the file with the number %05d\n", i), 1+i*7%200)), 0o644))
	}
	return []byte(output("tar", "-cf", "-", "-C", dir, "."))
}

// carry times content on its way into a bare VM, as one file.
func carry(args []string, content []byte) time.Duration {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	must.Do(w.WriteHeader(&tar.Header{Name: "project.tar", Mode: 0o644, Size: int64(len(content))}))
	must.Get(w.Write(content))
	must.Do(w.Close())
	vm := startBare(args)
	defer vm.close()
	return timed(func() { must.Do(vm.guest.Put(context.Background(), channel.Files{Path: channel.TaskDir}, &packed)) })
}

func (b *bench) workspace() {
	dir := filepath.Join(b.Dir, "project")
	packed, args := writeProject(dir), b.bareCommand()
	output("sync", "-f", dir) // or the node's first sync would wait for these files
	var carried, empty, filled []time.Duration
	for range 5 {
		carried = append(carried, carry(args, packed))
		empty = append(empty, timed(func() { b.Run("run", "--no-checkpoints", "--", "true") }))
		filled = append(filled, timed(func() { b.Run("run", "--no-checkpoints", "--workspace", dir, "--", "true") }))
	}
	in := median(filled) - median(empty)
	b.compare("A workspace of 20,000 files goes in", in, "its tar of "+mib(int64(len(packed)))+" as one file", median(carried), 2)

	ids := []string{b.Run("run", "-d", "--no-checkpoints", "--workspace", dir, "--", "sleep", "600")}
	defer b.cancel(&ids)
	id := ids[0]
	b.Run("exec", id, "--", "sh", "-c", "echo changed >>7/7/file7.txt")
	diff := func() time.Duration {
		return timed(func() {
			if patch := b.Run("diff", id); strings.Count(patch, "diff --git") != 1 || !strings.Contains(patch, "\n+changed") {
				must.Do(fmt.Errorf("the patch is %q", patch))
			}
		})
	}
	b.compare("The diff of one line of it, while it runs", medianOf(11, diff), "going in", in, 0.1)
	b.cancel(&ids)
	b.compare("The same once it has ended", medianOf(11, diff), "going in", in, 0.1)
}
