// Package deployfile reads what hutch fleet deploy is given, and turns it into the commands that nodes carry out.
// hutch fleet push and run make theirs in the same way.
package deployfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/transfer"
	"github.com/hutch/hutch/internal/yamlfile"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/vm/image"
)

// File is a deployment that has been checked, as far as that needs no hub. Close it after use.
type File struct {
	Name    string                    `json:"name" yamlfile:"required"`
	Select  *map[string]string        `json:"select"`
	Secrets operator.SecretSources    `json:"secrets"`
	Models  map[string]model.Settings `json:"models"`
	Images  map[string]string         `json:"images"`
	Arch    []string                  `json:"arch"`
	Tasks   []string                  `json:"tasks"`
	Hutch   []string                  `json:"hutch"`
	Rollout *desired.Rollout          `json:"rollout"`

	doc      *yamlfile.Document
	dir      string
	config   *yamlfile.Document // as it is sent
	keys     []string           // that it has
	settings *config.Config
	models   map[string]api.NewModel
	specs    []*task.Spec
	releases []*operator.Release
}

var ownKeys = []string{"name", "select", "secrets", "models", "images", "arch", "tasks", "hutch", "rollout"}

// Read checks a file, whose paths start at its folder. Each error has its line.
func Read(path string, data []byte, readTask func(path string) (*task.Spec, error)) (f *File, err error) {
	f = &File{dir: filepath.Dir(path), models: map[string]api.NewModel{}}
	if f.doc, err = yamlfile.Parse(path, data); err != nil {
		return nil, err
	}
	if err := cmp.Or(f.checkKeys(), f.doc.Pick(ownKeys...).Decode(f)); err != nil {
		return nil, err
	}
	if err := f.readConfig(); err != nil {
		return nil, err
	}
	f.Name = strings.ToLower(f.Name)
	for _, check := range []func() error{
		f.checkTarget, f.checkSecrets, f.readModels, f.checkImages, func() error { return f.readTasks(readTask) }, f.readReleases,
	} {
		if err := check(); err != nil {
			f.Close()
			return nil, f.doc.Locate(err)
		}
	}
	return f, nil
}

// Close frees the room that its releases take.
func (f *File) Close() {
	for _, r := range f.releases {
		_ = r.Close() // it is a temporary file that has been read
	}
}

func (f *File) checkKeys() error {
	for _, key := range config.FleetKeys {
		if f.doc.Has(key) {
			return f.doc.Locate(yamlfile.At(fmt.Errorf("%s belongs under the key config", key), key))
		}
	}
	return f.doc.Only(append(slices.Clone(ownKeys), "config")...)
}

func (f *File) readConfig() error {
	section, err := f.doc.Section("config")
	if err != nil {
		return err
	}
	if section.Has("secrets") {
		return section.Locate(yamlfile.At(errors.New("secrets belongs beside config:, not under it"), "secrets"))
	}
	if err := section.Only(config.FleetKeys...); err != nil {
		return err
	}
	portable, settings, err := config.Portable(section, f.dir)
	if err != nil {
		return err
	}
	f.settings, f.keys = settings, slices.DeleteFunc(slices.Clone(config.FleetKeys), func(key string) bool { return !section.Has(key) })
	f.config, err = yamlfile.Parse("the config", portable)
	return err
}

func (f *File) checkTarget() error {
	switch empty := len(f.keys)+len(f.Secrets)+len(f.Models)+len(f.Images)+len(f.Tasks)+len(f.Hutch) == 0; {
	case message.CheckName(f.Name) != nil:
		return yamlfile.At(fmt.Errorf("%.64q cannot be a deployment's name (use up to 63 letters, digits and -)", f.Name), "name")
	case f.Select == nil:
		return yamlfile.At(errors.New("select must give the labels of its nodes (write select: {job: greenhouse}, or select: {} for all)"), "select")
	case empty:
		return errors.New("it has nothing to deploy (add config, secrets, models, images, tasks or hutch)")
	case f.Rollout == nil && f.doc.Has("rollout"), f.Rollout != nil && len(f.Rollout.First) == 0:
		return yamlfile.At(errors.New("rollout needs the labels of its first nodes (write first: {ring: canary})"), "rollout")
	case f.Rollout == nil:
		return yamlfile.At(desired.CheckLabels(*f.Select), "select")
	}
	for key, value := range f.Rollout.First {
		if selected, has := (*f.Select)[key]; has && selected != value {
			return yamlfile.At(fmt.Errorf("no node can be first, since select wants %s=%s", key, selected), "rollout", "first")
		}
	}
	return cmp.Or(yamlfile.At(desired.CheckLabels(*f.Select), "select"), yamlfile.At(desired.CheckLabels(f.Rollout.First), "rollout", "first"))
}

func (f *File) checkSecrets() error {
	for _, name := range slices.Sorted(maps.Keys(f.Secrets)) {
		if f.Secrets[name].Remove {
			return yamlfile.At(errors.New("a deployment takes no remove (leave the secret out, and its nodes remove it)"), "secrets", name)
		}
	}
	return f.Secrets.Check(f.dir)
}

// path makes one from the file start at its folder.
func (f *File) path(written string) string {
	if filepath.IsAbs(written) {
		return written
	}
	return filepath.Join(f.dir, written)
}

func (f *File) readModels() error {
	for _, name := range slices.Sorted(maps.Keys(f.Models)) {
		if err := f.readModel(name, f.Models[name]); err != nil {
			return yamlfile.At(fmt.Errorf("model %s: %w", text.Clip(name, 64), err), "models", name)
		}
	}
	return nil
}

func (f *File) readModel(name string, settings model.Settings) error {
	if settings.File == "" {
		return errors.New("it needs the key file")
	}
	labels := ""
	if settings.Labels != "" {
		labels = f.path(settings.Labels)
	}
	given, readErr := DescribeModel(f.path(settings.File), labels, settings)
	f.models[name] = given
	if settings.Detector != "" && f.Models[settings.Detector].Detector != "" {
		readErr = fmt.Errorf("its detector %s has a detector itself", settings.Detector)
	}
	return cmp.Or(model.CheckName(name), yamlfile.At(f.checkModelFiles(f.path(settings.File), given.Settings.Format), "file"), readErr)
}

// checkModelFiles also refuses what every node would, if this deployment sets infer.memory.
func (f *File) checkModelFiles(path, format string) error {
	files, err := model.OpenFiles(path, format)
	if err != nil {
		return err
	}
	defer files.Close()
	if limit := int64(f.settings.Infer.Memory); limit > 0 {
		return model.CheckSize(files.Total(), limit)
	}
	return nil
}

func (f *File) checkImages() error {
	for i, arch := range f.Arch {
		if f.Arch[i] = strings.ToLower(arch); f.Arch[i] != "arm64" && f.Arch[i] != "amd64" {
			return yamlfile.At(fmt.Errorf("arch takes arm64 and amd64, not %.20q", arch), "arch", i)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.Images)) {
		from := f.Images[name]
		_, err := os.Stat(f.path(from))
		switch {
		case from == "":
			err = errors.New("give its file, folder or reference")
		case name == "base" || name == "python":
			err = errors.New("it is built in, and cannot be replaced (choose another name)")
		case err != nil && IsReference(from) && strings.ContainsAny(from, ":@"): // a mistyped path must not be pulled from a registry
			err = nil
		}
		if err := cmp.Or(image.CheckName(name), err); err != nil {
			return yamlfile.At(fmt.Errorf("image %s: %w", text.Clip(name, 64), err), "images", name)
		}
	}
	return nil
}

func (f *File) readTasks(read func(string) (*task.Spec, error)) error {
	for i, path := range f.Tasks {
		spec, err := read(f.path(path))
		if err == nil {
			if err = f.checkTask(spec); err != nil {
				err = fmt.Errorf("%s: %w", path, err)
			}
		}
		if err != nil {
			return yamlfile.At(err, "tasks", i)
		}
		f.specs = append(f.specs, spec)
	}
	return nil
}

// checkTask refuses what every node would, by the keys that this deployment sets.
func (f *File) checkTask(spec *task.Spec) error {
	if !spec.Scheduled() {
		return errors.New("a deployment's tasks are schedules (add every:, on: or at:, or run it once with hutch fleet run)")
	}
	if slices.ContainsFunc(f.specs, func(other *task.Spec) bool { return other.Name == spec.Name }) {
		return fmt.Errorf("an earlier task is named %s too", spec.Name)
	}
	rules, err := spec.Rules()
	for _, rule := range rules {
		if err == nil && slices.Contains(f.keys, "policy") && grant.Within(f.settings.Ceiling(), rule) != nil {
			err = fmt.Errorf("the policy under config: does not allow %q (add it there)", rule)
		}
		if err == nil && slices.Contains(f.keys, "sources") && rule.Source != "" && !hasMatch(rule.Source, f.settings.Sources) {
			err = fmt.Errorf("config: has no source %s (add it under sources:)", rule.Source)
		}
	}
	for _, name := range spec.On {
		if err == nil && f.settings.Sources[name].Command != "" {
			err = fmt.Errorf("on: source %s is a command, which has no changes to wait for (use every:)", name)
		}
	}
	_, inputsErr := transfer.Inputs{Paths: spec.Inputs}.Packer()
	return cmp.Or(spec.CheckNamed(), err, inputsErr)
}

func hasMatch(pattern string, sources map[string]config.Source) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(sources)), func(name string) bool {
		fits, _ := path.Match(pattern, name)
		return fits
	})
}

func (f *File) readReleases() error {
	for i, tarball := range f.Hutch {
		r, err := operator.ReadRelease(f.path(tarball))
		if err != nil {
			return yamlfile.At(err, "hutch", i)
		}
		twice := slices.ContainsFunc(f.releases, func(other *operator.Release) bool { return other.Body.Arch == r.Body.Arch })
		if f.releases = append(f.releases, r); twice {
			return yamlfile.At(fmt.Errorf("an earlier release is for %s too (give one for each architecture)", r.Body.Arch), "hutch", i)
		}
	}
	return nil
}
