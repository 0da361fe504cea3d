package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type settings struct {
	Key string `json:"key,omitempty"`
}

func TestAJSONFileCarriesItsFormat(t *testing.T) {
	for saved, want := range map[settings]string{{"k"}: `{"format":1,"key":"k"}`, {}: `{"format":1}`} {
		file := JSONFile{Path: filepath.Join(t.TempDir(), "a.json"), Format: 1}
		if err := file.Save(saved); err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(file.Path); string(got) != want {
			t.Errorf("wrote %s, want %s", got, want)
		}
		var loaded settings
		if err := file.Load(&loaded); err != nil || loaded != saved {
			t.Errorf("loaded %+v, %v, want %+v", loaded, err, saved)
		}
	}
}

func TestWhatLoadMakesOfAFile(t *testing.T) {
	for content, want := range map[string]error{
		`{"key":"hunter2"}`:            nil, // two files of the first release have no format
		`{"format":2,"key":"hunter2"}`: ErrNewerFormat,
		`{"format":1,"key":"hunter2`:   ErrBadJSON,
		"":                             fs.ErrNotExist,
	} {
		file := JSONFile{Path: filepath.Join(t.TempDir(), "a.json"), Format: 1}
		if content != "" {
			if err := os.WriteFile(file.Path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		err := file.Load(&settings{})
		if !errors.Is(err, want) || err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %v", content, err, want)
		}
	}
}

func TestASpareStandsInForADamagedFile(t *testing.T) {
	file := JSONFile{Path: filepath.Join(t.TempDir(), "a.json"), Format: 1, Spare: true}
	if err := errors.Join(file.Save(settings{"k"}), os.WriteFile(file.Path, []byte("{\x00"), 0o600)); err != nil {
		t.Fatal(err)
	}
	var loaded settings
	if err := file.Load(&loaded); err != nil || loaded.Key != "k" {
		t.Fatalf("loaded %+v, %v", loaded, err)
	}
}
