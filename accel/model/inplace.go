package model

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/hutch/hutch/internal/integrity"
)

// inPlace is what one reading has found of the files of a model in hutch.yaml.
type inPlace struct {
	digest    string // as if the model had been added
	bytes     int64
	ownDigest string // of its own file alone
	weights   []weightsFile
}

// weightsFile is one that lies beside a model in hutch.yaml.
type weightsFile struct {
	integrity.File
	name    string
	named   string // its path before any link is followed
	version fileVersion
}

// KeepPrivate names the folders of the node's own files. A model in one of them could name a key as its weights, so it can name none.
// Call it before any other method.
func (r *Registry) KeepPrivate(folders ...string) { r.private = folders }

// lookUpInPlace returns the last reading of a model's files, unless one has changed since.
func (r *Registry) lookUpInPlace(path string) (inPlace, bool) {
	known, ok := lookUp[inPlace](r, path)
	return known, ok && !slices.ContainsFunc(known.weights, func(w weightsFile) bool {
		now, err := statVersion(w.named)
		return err != nil || now != w.version
	})
}

// readInPlace reads a model's files once for each version of them.
func (r *Registry) readInPlace(settings Settings) (inPlace, error) {
	if known, ok := r.lookUpInPlace(settings.File); ok {
		return known, nil
	}
	r.forget(settings.File)
	return cached(r, settings.File, func(own io.Reader) (inPlace, error) {
		files, err := Gather(own.(*os.File), settings.Format)
		if err != nil {
			return inPlace{}, err
		}
		return r.measure(files)
	})
}

func (r *Registry) measure(files *Files) (found inPlace, err error) {
	for i, path := range files.weights {
		if slices.ContainsFunc(r.private, func(folder string) bool { return isIn(folder, path.real) }) {
			return found, fmt.Errorf("it names the file %s, among the node's own (move the model and its weights to a folder of their own)", path.real)
		}
		version, err := statVersion(path.named)
		if err != nil {
			return found, err
		}
		found.weights = append(found.weights, weightsFile{integrity.File{Path: path.real}, files.Weights[i].Name, path.named, version})
	}
	whole := sha256.New()
	whole.Write(files.Header())
	err = files.each(func(number int, content io.Reader) error {
		if len(files.Weights) > 0 {
			content = io.TeeReader(content, whole)
		}
		sums, err := integrity.Measure(content)
		if number == 0 {
			found.ownDigest = sums.Digest
		} else {
			found.weights[number-1].Digest = sums.Digest
		}
		return err
	})
	found.digest, found.bytes = found.ownDigest, files.Total()
	if len(files.Weights) > 0 {
		found.digest = fmt.Sprintf("sha256:%x", whole.Sum(nil))
	}
	return found, err
}

func (r *Registry) modelInPlace(name string, settings Settings, files inPlace) *Model {
	return &Model{
		Settings: settings, Name: name, Digest: files.digest, Bytes: files.bytes,
		checker: r.checker, ownDigest: files.ownDigest, weights: files.weights,
	}
}

// writeStored writes a model from hutch.yaml as Add takes it.
func (m *Model) writeStored(w io.Writer) error {
	files, err := OpenFiles(m.File, m.Format)
	if err != nil {
		return err
	}
	defer files.Close()
	return files.WriteStored(w)
}
