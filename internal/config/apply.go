package config

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/hutch/hutch/internal/yamlfile"
)

// FleetKeys are those that a fleet's admin can replace. The rest say what the board is, and who owns it.
var FleetKeys = []string{"labels", "policy", "use", "preapproved", "hosts", "sources", "brokers", "power", "approvals", "limits", "retention", "infer", "fleet"}

// Portable checks the FleetKeys of an operator's file in dir, as far as that needs no node, and
// returns them for Apply, and as they read. Each ca then holds its certificates, and no longer a path.
func Portable(file *yamlfile.Document, dir string) ([]byte, *Config, error) {
	keys, c := file.Pick(FleetKeys...), Default()
	if err := keys.Decode(c); err != nil {
		return nil, nil, err
	}
	if !keys.Has("brokers") {
		c.Power.Meter, c.Power.BatteryMeter = nil, nil // they may name a broker that the node has
	}
	if err := keys.Locate(c.normalize(dir, readFile)); err != nil {
		return nil, nil, err
	}
	if err := keys.Locate(c.checkSourceBrokers()); err != nil && keys.Has("brokers") {
		return nil, nil, err
	}
	portable, err := withCertificates(keys, dir)
	return portable, c, err
}

// Export returns one key of the file as Portable would, or "" if the file lacks it.
func (f *File) Export(key string) (string, error) {
	data, err := readOptional(f.path, readFile)
	if err != nil {
		return "", err
	}
	file, err := yamlfile.Parse(f.path, data)
	if err != nil || !file.Has(key) {
		return "", err
	}
	portable, err := withCertificates(file.Pick(key), filepath.Dir(f.path))
	return string(portable), err
}

func withCertificates(keys *yamlfile.Document, dir string) ([]byte, error) {
	if err := rewriteCAs(keys, func(path string) (string, error) {
		data, err := readFile(resolve(dir, path))
		if err == nil {
			data, err = certificatesIn(data)
		}
		return string(data), err
	}); err != nil {
		return nil, err
	}
	return keys.Bytes()
}

func rewriteCAs(keys *yamlfile.Document, change func(string) (string, error)) error {
	return cmp.Or(keys.Rewrite("hosts", "ca", change), keys.Rewrite("brokers", "ca", change))
}

// Change is what Apply does to the file, and all that Undo needs.
type Change struct {
	Keys   []string `json:"keys"`
	Before []byte   `json:"before"`
	After  []byte   `json:"after"`
}

// Empty reports whether the file had those values already.
func (c Change) Empty() bool { return bytes.Equal(c.Before, c.After) }

// Apply replaces keys of the file with those that Portable returned, and removes those in drop. It does so
// only if the result is valid, and accept then returns nil. Call DropSpareCAs once no Undo can follow.
func (f *File) Apply(portable []byte, accept func(Change, *Config) error, drop ...string) error {
	keys, err := yamlfile.Parse("the config", portable)
	if err != nil {
		return err
	}
	if err := cmp.Or(keys.Only(FleetKeys...), keys.Decode(Default())); err != nil {
		return err
	}
	return f.edit(func(dir string, data []byte) error {
		if err := rewriteCAs(keys, func(pem string) (string, error) {
			certificates, err := certificatesIn([]byte(pem))
			if err != nil {
				return "", err
			}
			return nameCA(certificates), ReplaceFile(resolve(dir, nameCA(certificates)), certificates, f.path)
		}); err != nil {
			return err
		}
		untouched := func(key string) bool { return !keys.Has(key) && !slices.Contains(drop, key) }
		change := Change{Keys: slices.DeleteFunc(slices.Clone(FleetKeys), untouched), Before: data}
		if change.After, err = f.withKeys(data, keys, change.Keys); err != nil {
			return err
		}
		after, err := parse(f.path, change.After, readFile)
		if err == nil {
			err = accept(change, after)
		}
		if err != nil || change.Empty() {
			return err
		}
		return ReplaceFile(f.path, change.After, f.path)
	})
}

// withKeys returns data with the given keys taken from another file. If no value changes, it returns data as it is.
func (f *File) withKeys(data []byte, from *yamlfile.Document, keys []string) ([]byte, error) {
	file, err := yamlfile.Parse(f.path, data)
	if err != nil {
		return nil, err
	}
	old, oldErr := file.Pick(keys...).Bytes()
	next, err := from.Pick(keys...).Bytes()
	if err := cmp.Or(oldErr, err); err != nil || bytes.Equal(old, next) {
		return data, err
	}
	file.Take(from, keys...)
	return file.Bytes()
}

// Undo takes a change back, whether or not it was made. Edits to other keys since then stay.
func (f *File) Undo(c Change) error {
	return f.edit(func(_ string, data []byte) error {
		restored := c.Before
		if !bytes.Equal(data, c.After) {
			before, err := yamlfile.Parse(f.path, c.Before)
			if err == nil {
				restored, err = f.withKeys(data, before, c.Keys)
			}
			if err != nil {
				return err
			}
		}
		if bytes.Equal(restored, data) {
			return nil
		}
		return ReplaceFile(f.path, restored, f.path)
	})
}

// DropSpareCAs removes the stored certificates that the file no longer names. Any that it leaves do no harm.
func (f *File) DropSpareCAs() {
	_ = f.edit(func(dir string, data []byte) error {
		c, err := parse(f.path, data, readFile)
		files, dirErr := os.ReadDir(dir)
		if err := errors.Join(err, dirErr); err != nil {
			return err
		}
		for _, file := range files {
			c.dropUnusedCA(dir, file.Name())
		}
		return nil
	})
}

// edit gives change the file's folder and content, while no other editor has them.
func (f *File) edit(change func(dir string, data []byte) error) error {
	dir, err := filepath.Abs(filepath.Dir(f.path))
	if err != nil {
		return err
	}
	lock, err := lockDir(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	data, err := readOptional(f.path, readFile)
	if err != nil {
		return err
	}
	return change(dir, data)
}
