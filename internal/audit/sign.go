package audit

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/text"
)

// keys sign the log's head: a C2SP note of its name, size and root hash. Files and messages call such a note a checkpoint.
type keys struct {
	signer note.Signer
	public string
}

func loadKeys(dir, name string, mayCreate bool) (k keys, err error) {
	file := durable.JSONFile{Path: filepath.Join(dir, "audit.key"), Format: 1, Spare: true}
	var stored struct {
		Private string `json:"private"`
		Public  string `json:"public"`
	}
	err = file.Load(&stored)
	if errors.Is(err, fs.ErrNotExist) && mayCreate {
		origin := "hutch/" + strings.ReplaceAll(url.QueryEscape(name), "+", "-")
		if stored.Private, stored.Public, err = note.GenerateKey(rand.Reader, origin); err == nil {
			err = file.Save(stored)
		}
	}
	if err == nil {
		k.public = stored.Public
		k.signer, err = note.NewSigner(stored.Private)
	}
	if err != nil && !errors.Is(err, durable.ErrNewerFormat) {
		err = fmt.Errorf("the audit log's key %s: %w (put it back, or move hutch.db aside with it to start a new log)", file.Path, err)
	}
	return k, err
}

func (k keys) sign(tree tlog.Tree) (string, error) {
	signed, err := note.Sign(&note.Note{Text: fmt.Sprintf("%s\n%d\n%s\n", k.signer.Name(), tree.N, tree.Hash)}, k.signer)
	return string(signed), err
}

func openSignedHead(signed, publicKey string) (tlog.Tree, error) {
	verifier, err := note.NewVerifier(publicKey)
	if err != nil {
		return tlog.Tree{}, fmt.Errorf("the log's key: %w", err)
	}
	signed = strings.TrimSpace(strings.ReplaceAll(text.Decode([]byte(signed)), "\r\n", "\n")) + "\n"
	opened, err := note.Open([]byte(signed), note.VerifierList(verifier))
	if err != nil {
		return tlog.Tree{}, fmt.Errorf("it is not signed by this log's key: %w", err)
	}
	lines := strings.Split(opened.Text, "\n")
	if len(lines) < 4 || lines[0] != verifier.Name() {
		return tlog.Tree{}, errors.New("it is not a checkpoint of this log")
	}
	n, sizeErr := strconv.ParseInt(lines[1], 10, 64)
	root, err := tlog.ParseHash(lines[2])
	return tlog.Tree{N: n, Hash: root}, errors.Join(sizeErr, err)
}
