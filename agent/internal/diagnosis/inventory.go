package diagnosis

import (
	"context"
	"encoding/json"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/api"
)

// Inventory is what a node holds.
type Inventory struct {
	Models  []api.Model     `json:"models"`
	Images  []Image         `json:"images"`
	Secrets []secret.Listed `json:"secrets"`
	Disk    Disk            `json:"disk"`
	Omitted int             `json:"omitted,omitempty"` // how many models, images and secrets did not fit
	Problem string          `json:"problem,omitempty"` // why the lists may lack something
}

// Image leaves out an image's own config, whose environment may hold a password.
type Image struct {
	Name    string `json:"name"`
	Digest  string `json:"digest"`
	Source  string `json:"source"`
	Size    int64  `json:"size"`
	BuiltIn bool   `json:"built_in"`
	Problem string `json:"problem,omitempty"`
}

// Disk is the file system of the state folder, in bytes.
type Disk struct {
	Size      int64            `json:"size"`
	Available int64            `json:"available"`
	Used      map[string]int64 `json:"used"` // by each folder of the state folder, and by its "other files"
	api.Disk                   // what is left of the node's budget
}

// TakeInventory looks for damage for a few seconds, and after that goes by what the node knows.
func (s Subject) TakeInventory(ctx context.Context) Inventory {
	const checkFor = 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, checkFor)
	defer cancel()
	result := Inventory{Models: s.Models.List(ctx), Images: []Image{}, Secrets: s.Secrets.List(s.Config.OrDefault()), Disk: s.measureDisk()}
	hide := s.hider()
	for i := range result.Models {
		hide(&result.Models[i].Problem)
	}
	for _, img := range s.Health.ListImages(ctx) {
		hide(&img.Source, &img.Problem)
		result.Images = append(result.Images, Image{img.Name, img.Digest, img.Source, img.Size, img.BuiltIn, img.Problem})
	}
	if _, err := s.Config.Current(); err != nil {
		result.Problem = "the models and secrets that hutch.yaml names are missing here: " + err.Error()
		hide(&result.Problem)
	}
	result.Omitted = shorten(&result.Models) + shorten(&result.Images) + shorten(&result.Secrets)
	return result
}

// shorten cuts a list to its share of a result, and returns how many items that cost.
func shorten[Item any](list *[]Item) (omitted int) {
	room := 128 << 10
	for i, item := range *list {
		encoded, _ := json.Marshal(item) // they are plain data
		room -= len(encoded)
		if room < 0 {
			omitted, *list = len(*list)-i, (*list)[:i]
			break
		}
	}
	return omitted
}

func (s Subject) measureDisk() Disk {
	const mostFolders = 64
	disk := Disk{Used: map[string]int64{}, Disk: s.Budget.Status()}
	var system unix.Statfs_t
	if unix.Statfs(string(s.Home), &system) == nil {
		disk.Size, disk.Available = int64(system.Blocks)*system.Bsize, int64(system.Bavail)*system.Bsize
	}
	entries, _ := os.ReadDir(string(s.Home)) // the doctor tells of a folder that cannot be read
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() || len(disk.Used) >= mostFolders {
			name = "other files"
		}
		disk.Used[name] += space.Allocated(s.Home.Path(entry.Name()))
	}
	return disk
}
