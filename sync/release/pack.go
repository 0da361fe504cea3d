package release

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/hutch/hutch/sync/message"
)

// commandHelpers serve only the command line, which stays the installed one. No node needs them.
var commandHelpers = []string{"hutch-hub", "hutch-mcp"}

// elfMachines are the values of e_machine.
var elfMachines = map[uint16]string{62: "amd64", 183: "arm64"}

// packer writes one pack.
type packer struct {
	out      io.Writer
	deflater *zstd.Encoder
	index    Index
	order    message.Upgrade
	builtFor map[string]string // a program's path: its architecture
}

// Pack reads a tarball of make release to its end, checks it, and writes its pack. The same tarball gives the same pack.
func Pack(to io.Writer, tarball io.Reader) (message.Upgrade, error) {
	hash := sha256.New()
	deflater, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false))
	if err != nil {
		return message.Upgrade{}, err
	}
	p := &packer{out: io.MultiWriter(to, hash), deflater: deflater, index: Index{Format: indexFormat}, builtFor: map[string]string{}}
	if err := p.readTarball(tarball); err != nil {
		return message.Upgrade{}, err
	}
	if err := p.check(); err != nil {
		return message.Upgrade{}, err
	}
	encoded, _ := json.Marshal(p.index)
	packed := deflater.EncodeAll(encoded, nil)
	err = p.write(packed)
	p.order.Index, p.order.Pack.SHA256 = *message.BlobOf(packed), fmt.Sprintf("%x", hash.Sum(nil))
	return p.order, err
}

func (p *packer) write(packed []byte) error {
	p.order.Pack.Size += int64(len(packed))
	_, err := p.out.Write(packed)
	return err
}

// tarballReader tells a fault of the tarball from one of the disk that the pack is written to.
type tarballReader struct{ io.Reader }

func (r tarballReader) Read(into []byte) (int, error) {
	n, err := r.Reader.Read(into)
	if err != nil && !errors.Is(err, io.EOF) {
		err = damagedTarball(err)
	}
	return n, err
}

func damagedTarball(cause error) error {
	return fmt.Errorf("it is damaged or cut short: %w (copy it again, and compare it with SHA256SUMS)", cause)
}

func (p *packer) readTarball(tarball io.Reader) error {
	inflated, err := gzip.NewReader(tarball)
	if err != nil {
		return errors.New("it is not a .tar.gz (give the hutch-VERSION-linux-ARCH.tar.gz of make release)")
	}
	for entries := tar.NewReader(inflated); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, tarballReader{inflated}) // gzip's checksum is at its very end
			return err
		} else if err != nil {
			return damagedTarball(err)
		}
		if err := p.takeEntry(header, tarballReader{entries}); err != nil {
			if _, damage := io.Copy(io.Discard, tarballReader{inflated}); damage != nil {
				return damage // which may be why the entry makes no sense
			}
			return err
		}
	}
}

func (p *packer) takeEntry(header *tar.Header, content io.Reader) error {
	_, name, _ := strings.Cut(path.Clean(header.Name), "/")
	inLib, isLib := strings.CutPrefix(name, "lib/hutch/")
	arch, asset, _ := strings.Cut(inLib, "/")
	switch {
	case header.Typeflag == tar.TypeDir, name != Program && !isLib, slices.Contains(commandHelpers, asset):
		return nil
	case header.Typeflag != tar.TypeReg || !filepath.IsLocal(header.Name) || p.find(name) != nil:
		return fmt.Errorf("%.200q is not a plain file, or is there twice (pack it with make release)", header.Name)
	case isLib && p.order.Arch != "" && arch != p.order.Arch:
		return fmt.Errorf("it has files for both %.20q and %.20q (pack it with make release)", p.order.Arch, arch)
	case isLib:
		p.order.Arch = arch
	}
	buffered := bufio.NewReader(content)
	const mostVersion, machineAt = 128, 18
	head, _ := buffered.Peek(mostVersion) // a fault shows again below
	if isLib && asset == "version" {
		p.order.Version = strings.TrimSpace(string(head))
	} else if len(head) > machineAt+2 && strings.HasPrefix(string(head), "\x7fELF") {
		p.builtFor[name] = elfMachines[binary.LittleEndian.Uint16(head[machineAt:])]
	}
	return p.addFile(File{Path: name, Blob: message.Blob{Size: header.Size}, Executable: header.Mode&0o100 != 0}, buffered)
}

func (p *packer) addFile(f File, content io.Reader) error {
	hash := sha256.New()
	var packed []byte
	err := eachChunk(io.TeeReader(content, hash), func(content []byte) error {
		packed = p.deflater.EncodeAll(content, packed[:0])
		f.addChunk(content, len(packed))
		return p.write(packed)
	})
	f.SHA256 = fmt.Sprintf("%x", hash.Sum(nil))
	p.index.Files = append(p.index.Files, f)
	return err
}

func (p *packer) find(name string) *File {
	if at := slices.IndexFunc(p.index.Files, func(f File) bool { return f.Path == name }); at >= 0 {
		return &p.index.Files[at]
	}
	return nil
}

// check refuses what no node could run.
func (p *packer) check() error {
	const remedy = "give the hutch-VERSION-linux-ARCH.tar.gz of make release"
	lib, program := "lib/hutch/"+p.order.Arch+"/", p.find(Program)
	switch {
	case program == nil || !program.Executable:
		return fmt.Errorf("it has no program %s in its top folder (%s)", Program, remedy)
	case p.find(lib+"hutch-guest") == nil, p.find(lib+"kernel") == nil && p.find(lib+"kernel-small") == nil:
		return fmt.Errorf("it lacks hutch-guest or the guest's kernel (%s)", remedy)
	case p.find(lib+"version") == nil:
		return errors.New("it is from before hutch could upgrade itself (install it with apt, or build a later one)")
	case !IsVersion(p.order.Version):
		return fmt.Errorf("%.40q is not a version (build it with VERSION=1.2.3)", p.order.Version)
	}
	p.order.Program = program.SHA256
	for _, f := range p.index.Files {
		if arch, isProgram := p.builtFor[f.Path]; isProgram && arch != p.order.Arch {
			return fmt.Errorf("it is for %.20q, but its %s is not (build it again with make release)", p.order.Arch, f.Path)
		}
		if digest, isImage := strings.CutSuffix(path.Base(f.Path), ".erofs"); isImage && digest != f.SHA256 {
			return fmt.Errorf("its image %s is damaged (remove lib/hutch, and build it again)", f.Path)
		}
	}
	return nil
}
