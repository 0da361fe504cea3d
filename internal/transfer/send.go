package transfer

import (
	"archive/tar"
	"bufio"
	"errors"
	"io"
	"path"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/gitguard"
)

// Dropped is told of an entry that is left out of a tar.
type Dropped = func(name, why string)

// noteName is the file in a download that says what was left out of it.
const noteName = "hutch-left-out.txt"

// Send passes on the tar that write makes, without git's own files, so that any program can unpack it.
// The one file at the path asked, if that is a file, always passes, since one file cannot set up a repository.
// If entries were left out, here or by write, the tar is whole, and the error starts with api.LeftOut.
func Send(to io.Writer, asked string, write func(w io.Writer, dropped Dropped) error) error {
	return Noting(func(note Dropped) error { return send(to, asked, write, note) })
}

func send(to io.Writer, asked string, write func(w io.Writer, dropped Dropped) error, note Dropped) error {
	var mu sync.Mutex
	dropped := func(name, why string) {
		mu.Lock()
		defer mu.Unlock()
		note(name, why)
	}
	from, pipe := io.Pipe()
	var writing sync.WaitGroup
	writing.Go(func() { pipe.CloseWithError(write(pipe, dropped)) })
	out := tar.NewWriter(to)
	err := copyWithoutGit(out, from, path.Base(asked), dropped)
	if err == nil {
		_, err = io.Copy(io.Discard, from) // write may fail after the tar's end
	}
	from.CloseWithError(err)
	writing.Wait()
	if err != nil {
		return err
	}
	return out.Close()
}

// Download is Send for a browser, which shows no error after a file. A last entry says what was left out.
func Download(to io.Writer, outputs io.Reader) error {
	var left leftOut
	out := tar.NewWriter(to)
	if err := copyWithoutGit(out, outputs, ".", left.add); err != nil {
		return err
	}
	if left.count > 0 {
		note := api.LeftOut + left.String() + "\n"
		if err := out.WriteHeader(&tar.Header{Name: noteName, Mode: 0o644, Size: int64(len(note)), ModTime: time.Now()}); err != nil {
			return err
		}
		if _, err := io.WriteString(out, note); err != nil {
			return err
		}
	}
	return out.Close()
}

func copyWithoutGit(out *tar.Writer, from io.Reader, askedFile string, dropped Dropped) error {
	var guard gitguard.Stream
	in := tar.NewReader(from)
	content := bufio.NewReaderSize(in, 32<<10)
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		content.Reset(in)
		asked := header.Typeflag == tar.TypeReg && header.Name == askedFile
		if why := guard.Objection(header, content); why != "" && !asked {
			dropped(header.Name, why)
			continue
		}
		if err := out.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(out, content); err != nil {
			return err
		}
	}
}
