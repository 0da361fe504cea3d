package model

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/hutch/hutch/accel/internal/onnxfile"
)

// ListWeights returns the manifest of an ONNX model. It asks sizeOf for each file that the model names. A damaged model names none,
// and is left for the node to refuse.
func ListWeights(own io.ReaderAt, size int64, sizeOf func(name string) (int64, error)) (Manifest, error) {
	manifest := Manifest{Size: size}
	needs, err := onnxfile.Needs(own, size)
	if errors.Is(err, onnxfile.ErrMalformed) {
		return manifest, nil
	} else if err != nil {
		return manifest, err
	}
	for _, name := range slices.Sorted(maps.Keys(needs)) {
		size, err := sizeOf(name)
		if err != nil {
			return manifest, err
		}
		if size < needs[name] {
			return manifest, onnxfile.CutShort(name, size, needs[name])
		}
		manifest.Weights = append(manifest.Weights, Part{name, size})
	}
	return manifest, nil
}

// Files is a model on this machine's disk.
type Files struct {
	Manifest
	own     *os.File
	weights []weightsPath // for each of Weights
}

// weightsPath is where a file of weights was found, and where any link there leads.
type weightsPath struct{ named, real string }

// OpenFiles is Gather for the regular file at a path. Close the result after use.
func OpenFiles(path, format string) (*Files, error) {
	own, err := openRegular(path, 0)
	if err != nil {
		return nil, err
	}
	files, err := Gather(own, format)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), own.Close())
	}
	return files, nil
}

// Close closes the model's own file.
func (f *Files) Close() error { return f.own.Close() }

// Gather finds the weights beside a model's file, which must stay open while the result is in use. A pipe has no size and no weights.
func Gather(own *os.File, format string) (*Files, error) {
	files := &Files{own: own}
	info, err := own.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("it is a folder (name the model's file in it)")
	case !info.Mode().IsRegular():
		return files, nil
	case info.Size() == 0:
		return nil, errors.New("it is empty")
	case isPointer(own):
		return nil, errPointer
	case format != ONNX:
		files.Size = info.Size()
		return files, nil
	}
	files.Manifest, err = ListWeights(own, info.Size(), func(name string) (int64, error) {
		path, size, err := findWeights(own.Name(), name)
		if err != nil {
			return 0, fmt.Errorf("its file of weights %s: %w", name, err)
		}
		files.weights = append(files.weights, path)
		return size, nil
	})
	return files, err
}

var errPointer = errors.New("it is only Git LFS's pointer to the real file (run git lfs pull)")

func isPointer(file io.ReaderAt) bool {
	const pointer = "version https://git-lfs."
	start := make([]byte, len(pointer))
	_, _ = file.ReadAt(start, 0) // a file that cannot be read is no pointer
	return string(start) == pointer
}

// findWeights follows a link only into the folder that the model's file is really in. Hugging Face's cache has such links.
func findWeights(modelPath, name string) (path weightsPath, size int64, err error) {
	realModel, err := filepath.EvalSymlinks(modelPath)
	if err != nil {
		return path, 0, err
	}
	folder, _ := filepath.Split(modelPath) // not cleaned, since .. may follow a link
	path.named = folder + name
	info, err := os.Lstat(path.named)
	if errors.Is(err, fs.ErrNotExist) {
		path.named = filepath.Join(filepath.Dir(realModel), name)
		info, err = os.Lstat(path.named)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return path, 0, errors.New("it is missing (put it beside the model, under the name that it was exported with)")
	} else if err != nil {
		return path, 0, err
	}
	if path.real, err = filepath.EvalSymlinks(path.named); err != nil {
		return path, 0, err
	}
	isBeside := isIn(filepath.Dir(realModel), path.real) && onnxfile.CheckName(filepath.Base(path.real)) == nil
	if info.Mode()&fs.ModeSymlink != 0 && !isBeside {
		return path, 0, errors.New("it is a link that leads out of the model's folder, or to a hidden file (put the file itself there)")
	}
	file, err := openWeights(path.real)
	if err != nil {
		return path, 0, err
	}
	defer file.Close()
	if isPointer(file) {
		return path, 0, errPointer
	}
	size, err = file.Seek(0, io.SeekEnd)
	return path, size, err
}

// isIn reports whether path lies directly in a folder.
func isIn(folder, path string) bool {
	wanted, wantedErr := os.Stat(folder)
	found, foundErr := os.Stat(filepath.Dir(path))
	return wantedErr == nil && foundErr == nil && os.SameFile(wanted, found)
}

// openWeights refuses a link that has taken the place of a file since findWeights.
func openWeights(realPath string) (*os.File, error) {
	return openRegular(realPath, syscall.O_NOFOLLOW)
}

// Write writes the model's own file, and then its weights.
func (f *Files) Write(w io.Writer) error {
	if f.Size == 0 {
		n, err := io.Copy(w, f.own)
		if err == nil && n == 0 {
			return fmt.Errorf("%s is empty", f.own.Name())
		}
		return err
	}
	return f.each(func(_ int, content io.Reader) error {
		_, err := io.Copy(w, content)
		return err
	})
}

// WriteStored writes the model as it is stored and hashed.
func (f *Files) WriteStored(w io.Writer) error {
	if _, err := w.Write(f.Header()); err != nil {
		return err
	}
	return f.Write(w)
}

// each has read go through the model's own file, as number 0, and then through its weights.
func (f *Files) each(read func(number int, content io.Reader) error) error {
	readWhole := func(number int, file *os.File, size int64) error {
		content := io.NewSectionReader(file, 0, size+1)
		if err := read(number, content); err != nil {
			return err
		}
		if end, _ := content.Seek(0, io.SeekCurrent); end != size {
			return fmt.Errorf("%s changed while it was being read (try again)", file.Name())
		}
		return nil
	}
	if err := readWhole(0, f.own, f.Size); err != nil {
		return err
	}
	for i, part := range f.Weights {
		file, err := openWeights(f.weights[i].real)
		if err != nil {
			return err
		}
		if err := errors.Join(readWhole(i+1, file, part.Size), file.Close()); err != nil {
			return err
		}
	}
	return nil
}
