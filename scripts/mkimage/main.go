// Mkimage turns a folder into a built-in image, in which root owns every file.
//
//	mkimage NAME ARCH ROOTDIR STOREDIR
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/vm/image"
)

func main() {
	if len(os.Args) != 5 {
		fmt.Fprintln(os.Stderr, "usage: mkimage NAME ARCH ROOTDIR STOREDIR")
		os.Exit(2)
	}
	if err := build(os.Args[1], os.Args[2], os.Args[3], os.Args[4]); err != nil {
		fmt.Fprintln(os.Stderr, "mkimage:", err)
		os.Exit(1)
	}
}

func build(name, arch, root, storeDir string) error {
	if err := os.MkdirAll(storeDir, 0o755); err != nil {
		return err
	}
	ctx, stopTar := context.WithCancel(context.Background())
	defer stopTar()
	tar := exec.CommandContext(ctx, "tar", "--create", "--file=-", "--directory", root,
		"--sort=name", "--numeric-owner", "--owner=0", "--group=0", ".")
	tar.Stderr = os.Stderr
	layer, pipe := io.Pipe()
	defer layer.Close()
	tar.Stdout = pipe
	go func() { pipe.CloseWithError(tar.Run()) }()

	meta := image.Image{Name: name, Arch: arch, Source: "built-in"}
	layers := func(yield func(io.Reader, error) bool) { yield(layer, nil) }
	if _, err := image.NewStore(storeDir, "").Import(ctx, meta, math.MaxInt64, layers); err != nil {
		return err
	}
	return publish(storeDir)
}

// publish lets everyone read the store: built-in images are installed for all users.
func publish(storeDir string) error {
	entries, err := os.ReadDir(storeDir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), durable.TempPrefix) {
			continue // another image is being made beside this one
		}
		err := os.Chmod(filepath.Join(storeDir, entry.Name()), 0o644)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.Chmod(storeDir, 0o755)
}
