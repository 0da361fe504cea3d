package release

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/sync/message"
)

// Excerpt is what a node has fetched of a pack.
type Excerpt interface {
	Has(message.Range) bool
	Read(message.Range) ([]byte, error)
}

// Stock is the files of the hutch that a node runs.
type Stock struct {
	Paths []string
	// Link says that nothing writes to them, so a new release can share them instead of copying.
	Link bool
}

// place is where a chunk is on the node.
type place struct {
	path   string
	offset int64
}

// Plan says where each byte of a release comes from. It goes by what the node's files hold now, so damage in them is fetched anew.
type Plan struct {
	index  *Index
	link   bool
	whole  map[string]string // a file's digest: the path of an equal one
	own    map[chunkID]place
	packed map[chunkID]message.Range
}

// Plan reads the stock.
func (x *Index) Plan(ctx context.Context, stock Stock) (*Plan, error) {
	p := &Plan{index: x, link: stock.Link, whole: map[string]string{}, own: map[chunkID]place{}, packed: map[chunkID]message.Range{}}
	for _, path := range stock.Paths {
		if !p.findWhole(path) {
			p.findChunks(ctx, path)
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	for f, chunks := range x.files() {
		var offset int64
		for _, c := range chunks {
			if path, have := p.whole[f.SHA256]; have {
				p.own[c.id] = place{path, offset}
			} else if _, listed := p.packed[c.id]; !listed {
				p.packed[c.id] = c.packed
			}
			offset += int64(c.size)
		}
	}
	return p, nil
}

func (p *Plan) findWhole(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !slices.ContainsFunc(p.index.Files, func(f File) bool { return f.Size == info.Size() }) {
		return false
	}
	digest, err := Digest(path)
	if err != nil || !slices.ContainsFunc(p.index.Files, func(f File) bool { return f.SHA256 == digest }) {
		return false
	}
	p.whole[digest] = path
	return true
}

// findChunks notes as much of a file as can be read. The rest is fetched.
func (p *Plan) findChunks(ctx context.Context, path string) {
	file, err := os.Open(path)
	if err != nil {
		return
	}
	defer file.Close()
	var offset int64
	_ = eachChunk(file, func(content []byte) error {
		p.own[idOf(content)] = place{path, offset}
		offset += int64(len(content))
		return ctx.Err()
	})
}

// Digest is the SHA-256 of a file.
func Digest(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

// Lacking returns the ranges of the pack that must still be fetched, in order.
func (p *Plan) Lacking(fetched Excerpt) (ranges []message.Range) {
	for _, chunks := range p.index.files() {
		for _, c := range chunks {
			if _, have := p.own[c.id]; have || p.packed[c.id] != c.packed || fetched.Has(c.packed) {
				continue
			}
			if last := len(ranges) - 1; last >= 0 && ranges[last].Offset+ranges[last].Size == c.packed.Offset {
				ranges[last].Size += c.packed.Size
			} else {
				ranges = append(ranges, c.packed)
			}
		}
	}
	return ranges
}

// Room is how many bytes Unpack writes.
func (p *Plan) Room() (bytes int64) {
	for _, f := range p.index.Files {
		if _, have := p.whole[f.SHA256]; !have || !p.link {
			bytes += f.Size
		}
	}
	return bytes
}

// Unpack writes the release into an empty folder. A nil error means that each file has the digest that was signed, and is on disk.
func (p *Plan) Unpack(ctx context.Context, dir string, fetched Excerpt) error {
	inflater, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxMemory(2*maxChunk))
	if err != nil {
		return err
	}
	defer inflater.Close()
	source := &chunkSource{plan: p, fetched: fetched, inflater: inflater, buffer: make([]byte, maxChunk)}
	for f, chunks := range p.index.files() {
		path := filepath.Join(dir, f.Path)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if same, have := p.whole[f.SHA256]; have && p.link && hasMode(same, f.mode()) && os.Link(same, path) == nil {
			continue
		}
		if err := source.writeFile(ctx, path, f, chunks); err != nil {
			return err
		}
	}
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		return durable.Sync(path)
	})
}

func (f File) mode() fs.FileMode {
	if f.Executable {
		return 0o700
	}
	return 0o600
}

func hasMode(path string, mode fs.FileMode) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode() == mode
}

// chunkSource reads chunks from wherever a plan has them.
type chunkSource struct {
	plan     *Plan
	fetched  Excerpt
	inflater *zstd.Decoder
	buffer   []byte
}

func (s *chunkSource) writeFile(ctx context.Context, path string, f File, chunks []chunk) (err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, f.mode())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	hash := sha256.New()
	out := io.MultiWriter(file, hash)
	for _, c := range chunks {
		content, err := s.read(c)
		if err == nil {
			_, err = out.Write(content)
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
	}
	if fmt.Sprintf("%x", hash.Sum(nil)) != f.SHA256 {
		return ErrDamaged
	}
	return file.Sync()
}

func (s *chunkSource) read(c chunk) ([]byte, error) {
	if at, have := s.plan.own[c.id]; have {
		file, err := os.Open(at.path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		_, err = file.ReadAt(s.buffer[:c.size], at.offset)
		return s.buffer[:c.size], err
	}
	packed, err := s.fetched.Read(s.plan.packed[c.id])
	if err != nil {
		return nil, err
	}
	content, err := s.inflater.DecodeAll(packed, s.buffer[:0])
	if err != nil || len(content) != c.size {
		return nil, ErrDamaged
	}
	return content, nil
}
