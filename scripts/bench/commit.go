package main

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"time"

	"github.com/hutch/hutch/scripts/internal/must"
	"github.com/hutch/hutch/vm/image"
)

func (b *bench) commitImage() {
	const baseSize, added, target = 366 * mebibyte, 5 * mebibyte, 10 * time.Second
	base := b.padImage("python", "padded", baseSize)
	b.freshNode("")
	// As many files as a package of that size has.
	id := b.Run("run", "-d", "--image", base.Name, "--", "python3", "-c",
		fmt.Sprintf("import os\nos.mkdir('/added')\nfor i in range(320): open(f'/added/{i}', 'wb').write(os.urandom(%d))", added/320))
	b.Run("wait", id)
	var ours, peers []time.Duration
	for range 3 {
		ours = append(ours, timed(func() { b.Run("image", "commit", id, "committed") }))
		b.Run("image", "rm", "committed")
		peers = append(peers, timed(func() { output("sh", "-ec", `cp "$1" "$2"; sync "$2"; sha256sum "$2"`, "sh", base.Path, b.Dir+"/copy") }))
		output("rm", b.Dir+"/copy")
	}
	took, peer := median(ours), "cp, sync and sha256sum: "+ms(median(peers))
	b.report(fmt.Sprintf("Commit of %s on a base of %s", mib(added), mib(base.Size)), ms(took), peer, fmt.Sprint("< ", target), took < target)

	b.Run("image", "rm", base.Name)
	b.inform("The same from the whole root, once the base is removed", ms(timed(func() { b.Run("image", "commit", id, "committed") })), peer)
	b.Run("image", "rm", "committed")
}

// padImage gives the node an image of about that size: a built-in one, with files of noise added.
func (b *bench) padImage(builtIn, name string, size int64) image.Image {
	const fileSize = 32 << 10
	store := image.NewStore(filepath.Join(b.Home(), "images"), filepath.Join(b.Binary, "../../lib/hutch", runtime.GOARCH, "images"))
	meta := must.Get(store.Get(builtIn))
	base := must.Get(store.OpenBase(context.Background(), meta.Digest))
	defer base.Close()
	padding, pipe := io.Pipe()
	defer padding.Close()
	go func(files int64) {
		pipe.CloseWithError(must.Catch(func() {
			w, content := tar.NewWriter(pipe), noise(size)
			for i := range files {
				must.Do(w.WriteHeader(&tar.Header{Name: fmt.Sprintf("padding/%d/%d", i/128, i), Mode: 0o644, Size: fileSize}))
				must.Get(io.CopyN(w, content, fileSize))
			}
			must.Do(w.Close())
		}))
	}((size - meta.Size) / fileSize)
	meta.Name = name
	return must.Get(store.Commit(context.Background(), meta, 2*size, image.Changes{Base: base, Tar: padding, Claim: func(int64) error { return nil }}))
}
