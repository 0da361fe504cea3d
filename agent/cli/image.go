package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/agent/internal/oci"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/vm/image"
)

func imageCommand() *cobra.Command {
	var name string
	pull := printing("pull REFERENCE", "Fetch an image from a registry, with your Docker credentials", 1,
		func(ctx context.Context, node *api.Client, args []string) (image.Image, error) {
			return pullImage(ctx, node, args[0], cmp.Or(name, args[0]))
		}, showImage)
	pull.Flags().StringVar(&name, "name", "", "keep it under this name, not under its reference")
	load := printing("import PATH NAME", "Import an OCI layout, a docker save file, or a root folder or tar", 2,
		func(ctx context.Context, node *api.Client, args []string) (image.Image, error) {
			source, err := oci.Open(ctx, args[0], runtime.GOARCH)
			if err != nil {
				return image.Image{}, err
			}
			return sendImage(ctx, node, source, args[1])
		}, showImage)
	commit := printing("commit TASK NAME", "Make an image of a finished task's files", 2, commitImage, showImage)
	list := showing("ls", "List the images", 0, "/images", listing("NAME SIZE DIGEST SOURCE STATE", func(i image.Image) []string {
		if i.BuiltIn {
			i.Source = "built in"
		}
		return []string{i.Name, byteCount(i.Size), fmt.Sprintf("%.19s", i.Digest), i.Source, cmp.Or(i.Problem, "ok")}
	}))
	return group("image", "Manage the images that tasks start from", pull, load, imageBuildCommand(), commit, list, removing("Remove images", "/images/%s"))
}

func commitImage(ctx context.Context, node *api.Client, taskAndName []string) (image.Image, error) {
	return call[image.Image](ctx, node, http.MethodPost, api.Path("/tasks/%s/commit?name=%s", taskAndName...), nil)
}

func showImage(made image.Image) {
	fmt.Println(text.Line(made.Name), byteCount(made.Size), made.Digest)
}

func pullImage(ctx context.Context, node *api.Client, reference, name string) (image.Image, error) {
	say("pulling %s", reference)
	source, err := oci.Pull(ctx, reference, runtime.GOARCH)
	if err != nil {
		return image.Image{}, err
	}
	return sendImage(ctx, node, source, name)
}

func sendImage(ctx context.Context, node *api.Client, source *oci.Source, name string) (made image.Image, err error) {
	defer source.Close()
	err = node.Upload(ctx, http.MethodPut, api.Path("/images/%s", name), nil, func(w io.Writer) error {
		progress, end := showProgress()
		defer end()
		return source.Send(w, progress)
	}, &made)
	return made, err
}

// showProgress is showTransfer for an image's layers.
func showProgress() (progress func(layer, layers int, done, total int64), end func()) {
	show, end := showTransfer()
	return func(layer, layers int, done, total int64) {
		show(fmt.Sprintf("layer %d of %d", layer, layers), done, total)
	}, end
}

// showTransfer redraws one line on a terminal, and elsewhere prints a line now and then.
func showTransfer() (progress func(what string, done, total int64), end func()) {
	every, ending, end := 5*time.Second, "\n", func() {}
	if isTerminal(os.Stderr) {
		every, ending, end = 100*time.Millisecond, "\x1b[K\r", func() { fmt.Fprint(os.Stderr, "\x1b[K") }
	}
	var shownAt time.Time
	var shown string
	return func(what string, done, total int64) {
		if what == shown && time.Since(shownAt) < every {
			return
		}
		shownAt, shown = time.Now(), what
		amount := byteCount(done)
		if total > 0 {
			amount += " of " + byteCount(total)
		}
		fmt.Fprintf(os.Stderr, "hutch: %s: %s%s", text.Line(what), amount, ending)
	}, end
}
