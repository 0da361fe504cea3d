package mcp

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"unicode/utf8"
)

// maxRead is how much of a file one call returns.
const maxRead = 64 << 10

type inFile struct {
	inSandbox
	Path string `json:"path" jsonschema:"absolute, or from /task"`
}

type fileRead struct {
	inFile
	Offset uint32 `json:"offset,omitempty" jsonschema:"the byte to start at"`
}

type filePart struct {
	Content    string `json:"content"`
	Base64     bool   `json:"base64,omitempty"`
	Size       int64  `json:"size" jsonschema:"of the whole file"`
	NextOffset int64  `json:"next_offset,omitempty" jsonschema:"set if the file goes on"`
}

func (s *server) readFile(ctx context.Context, in fileRead) (filePart, error) {
	if _, err := s.ready(ctx, in.Sandbox); err != nil {
		return filePart{}, err
	}
	file, size, err := s.node.Open(ctx, in.Sandbox, in.Path)
	if err != nil {
		return filePart{}, err
	}
	defer file.Close()
	return readPart(file, size, int64(in.Offset))
}

func readPart(file io.Reader, size, offset int64) (filePart, error) {
	if offset > size {
		return filePart{}, fmt.Errorf("offset %d is past the file's %d bytes", offset, size)
	}
	content := make([]byte, min(size-offset, maxRead))
	_, skipErr := io.CopyN(io.Discard, file, offset)
	if _, err := io.ReadFull(file, content); err != nil || skipErr != nil {
		return filePart{}, errors.Join(skipErr, err)
	}
	part := filePart{Size: size}
	if offset+int64(len(content)) < size {
		for cut := range utf8.UTFMax { // so as not to split a character
			if whole := content[:len(content)-cut]; utf8.Valid(whole) {
				content = whole
				break
			}
		}
		part.NextOffset = offset + int64(len(content))
	}
	part.Content, part.Base64 = string(content), !utf8.Valid(content)
	if part.Base64 {
		part.Content = base64.StdEncoding.EncodeToString(content)
	}
	return part, nil
}

type fileWrite struct {
	inFile
	Content    string `json:"content"`
	Base64     bool   `json:"base64,omitempty" jsonschema:"content is in base64"`
	Executable bool   `json:"executable,omitempty" jsonschema:"make it executable; one that is already stays so"`
}

type written struct {
	Size int `json:"size"`
}

func (s *server) writeFile(ctx context.Context, in fileWrite) (_ written, err error) {
	content, mode := []byte(in.Content), fs.FileMode(0o644)
	if in.Base64 {
		if content, err = base64.StdEncoding.DecodeString(in.Content); err != nil {
			return written{}, fmt.Errorf("content: %w", err)
		}
	}
	if in.Executable {
		mode = 0o755
	}
	if _, err := s.ready(ctx, in.Sandbox); err != nil {
		return written{}, err
	}
	return written{len(content)}, s.node.WriteFile(ctx, in.Sandbox, in.Path, content, mode)
}
