package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"hash/fnv"
	"os"
	"slices"
)

// The parts of bbolt's file format, version 2, on a little-endian machine.
const (
	pageHeaderSize   = 16 // id, flags, count of elements, count of overflow pages
	elementSize      = 16
	bucketHeaderSize = 16 // root page, sequence
	metaSize         = 64 // of which the last 8 bytes are a checksum
	metaMagic        = 0xED0CDAED

	branchFlag   = 0x01
	leafFlag     = 0x02
	freelistFlag = 0x10
	bucketFlag   = 0x01 // of an element
)

var le = binary.LittleEndian

// rawFile reads a database without bbolt, which panics at the first bad page and so cannot reach the pages behind it.
type rawFile struct {
	file     *os.File
	size     int64
	pageSize int64
	commits  []commit // those of the two meta pages that are sound, newest first
}

// commit is what a meta page says.
type commit struct{ id, root, freelist, pages uint64 }

func openRaw(path string) (*rawFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return nil, err
	}
	f := &rawFile{file: file, size: info.Size()}
	// The second meta page starts at the page size of the machine that made the file.
	for _, offset := range []int64{0, 4 << 10, 16 << 10, 64 << 10} {
		f.readMeta(offset)
	}
	slices.SortFunc(f.commits, func(a, b commit) int { return cmp.Compare(b.id, a.id) })
	return f, nil
}

// committedSize is how long a database's last commit says that its file is, or 0 if that cannot be read.
func committedSize(path string) int {
	f, err := openRaw(path)
	if err != nil {
		return 0
	}
	defer f.file.Close()
	if len(f.commits) == 0 {
		return 0
	}
	return int(f.commits[0].pages) * int(f.pageSize)
}

func (f *rawFile) readMeta(offset int64) {
	meta := make([]byte, metaSize)
	if _, err := f.file.ReadAt(meta, offset+pageHeaderSize); err != nil {
		return
	}
	sum := fnv.New64a()
	sum.Write(meta[:metaSize-8])
	pageSize := int64(le.Uint32(meta[8:]))
	if le.Uint32(meta) == metaMagic && le.Uint64(meta[metaSize-8:]) == sum.Sum64() && (offset == 0 || offset == pageSize) {
		f.pageSize = pageSize
		f.commits = append(f.commits, commit{
			id: le.Uint64(meta[48:]), root: le.Uint64(meta[16:]), freelist: le.Uint64(meta[32:]), pages: le.Uint64(meta[40:]),
		})
	}
}

// page returns a page with its overflow, or nil if it is not the one that was written there.
func (f *rawFile) page(id uint64) []byte {
	const longest = 1 << 30
	if id >= uint64(f.size/f.pageSize) {
		return nil
	}
	start, page := int64(id)*f.pageSize, make([]byte, f.pageSize)
	if _, err := f.file.ReadAt(page, start); err != nil || le.Uint64(page) != id {
		return nil
	}
	overflow := int64(le.Uint32(page[12:])) * f.pageSize
	if overflow > min(longest, f.size-start-f.pageSize) {
		return nil
	}
	page = append(page, make([]byte, overflow)...)
	if _, err := f.file.ReadAt(page[f.pageSize:], start+f.pageSize); err != nil {
		return nil
	}
	return page
}

// soundFreelist reports whether the list of free pages can be used. No free page has the id 0.
func (f *rawFile) soundFreelist(c commit) bool {
	page := f.page(c.freelist)
	if page == nil || le.Uint16(page[8:]) != freelistFlag {
		return false
	}
	count, ids := uint64(le.Uint16(page[10:])), page[pageHeaderSize:]
	if count == 0xFFFF { // the true count comes first
		count, ids = le.Uint64(ids), ids[8:]
	}
	if count > uint64(len(ids)/8) {
		return false
	}
	for id := range slices.Chunk(ids[:8*count], 8) {
		if le.Uint64(id) == 0 {
			return false
		}
	}
	return true
}

// rowVisitor reports whether the row was sound. In the list of buckets, each row is a bucket.
type rowVisitor func(key, value []byte, isBucket bool) bool

// cut returns the key and the value of a page's element, or a nil key if they lie outside the page.
func cut(element []byte, branch bool) (key, value []byte) {
	offset, keySize, valueSize := le.Uint32(element[4:]), le.Uint32(element[8:]), le.Uint32(element[12:])
	if branch {
		offset, keySize, valueSize = le.Uint32(element), le.Uint32(element[4:]), 0
	}
	keyEnd := int64(offset) + int64(keySize)
	if keySize == 0 || keyEnd+int64(valueSize) > int64(len(element)) {
		return nil, nil
	}
	return element[offset:keyEnd], element[keyEnd:][:valueSize]
}

// walk visits the rows that can be reached from a page, and reports whether that was all of them.
// first is the key under which the parent page lists this one, or nil for a root.
func (f *rawFile) walk(page, first []byte, depth int, visit rowVisitor) (whole bool) {
	const deepest = 16 // ends a loop among stale pages
	if len(page) < pageHeaderSize || depth > deepest {
		return false
	}
	flags, count := le.Uint16(page[8:]), int(le.Uint16(page[10:]))
	if flags != branchFlag && flags != leafFlag || pageHeaderSize+count*elementSize > len(page) {
		return false
	}
	whole = true
	var previous []byte
	for i := range count {
		element := page[pageHeaderSize+i*elementSize:]
		key, value := cut(element, flags == branchFlag)
		inOrder := bytes.Compare(key, previous) > 0
		if inOrder {
			previous = key
		}
		sound := inOrder && (i > 0 || first == nil || bytes.Equal(key, first))
		if flags == branchFlag {
			whole = f.walk(f.page(le.Uint64(element[8:])), key, depth+1, visit) && sound && whole
		} else {
			whole = inOrder && visit(key, value, le.Uint32(element)&bucketFlag != 0) && sound && whole
		}
	}
	return whole
}

// buckets returns the header of each bucket in a commit, and whether all were found.
func (f *rawFile) buckets(c commit) (headers map[Bucket][]byte, whole bool) {
	headers = map[Bucket][]byte{}
	whole = f.walk(f.page(c.root), nil, 0, func(name, header []byte, isBucket bool) bool {
		if !isBucket || len(header) < bucketHeaderSize || bytes.IndexByte(name, 0) >= 0 {
			return false
		}
		headers[Bucket(name)] = header
		return true
	})
	return headers, whole
}

// rows calls take with each sound row of a bucket, and reports whether that was all of them.
func (f *rawFile) rows(name Bucket, header []byte, take func(key, value []byte)) (whole bool) {
	if header == nil {
		return false
	}
	page := header[bucketHeaderSize:] // a small bucket has its page right here
	if root := le.Uint64(header); root != 0 {
		page = f.page(root)
	}
	return f.walk(page, nil, 0, func(key, value []byte, isBucket bool) bool {
		object := bytes.HasPrefix(value, []byte("{")) && !slices.Contains(binaryBuckets, name)
		if isBucket || name.CheckRow(value) != nil || object && !json.Valid(value) {
			return false
		}
		take(key, value)
		return true
	})
}
