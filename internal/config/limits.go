package config

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/internal/yamlfile"
)

// Limits bounds what tasks can take of a node.
type Limits struct {
	// For each task.
	TaskFile    units.Size `json:"task_file"`
	Grants      int        `json:"grants"`
	Steps       int        `json:"steps"`
	WriteBody   units.Size `json:"write_body"`
	Reply       units.Size `json:"reply"`
	Proposals   int        `json:"proposals"`
	Streams     int        `json:"streams"`
	Log         units.Size `json:"log"`
	Out         units.Size `json:"out"`
	Inputs      units.Size `json:"inputs"`
	CPUs        int        `json:"cpus"`
	Disk        units.Size `json:"disk"`
	InferCall   units.Size `json:"infer_call"`
	Source      units.Size `json:"source"`
	State       units.Size `json:"state"`
	Attachments units.Size `json:"attachments"`
	Children    int        `json:"children"` // all that descend from it
	Depth       int        `json:"depth"`
	Records     int        `json:"records"` // in the audit log

	// For the node.
	Running     int        `json:"running"`
	Queued      int        `json:"queued"`
	Memory      units.Size `json:"memory"` // of all VMs together; 0 leaves it to the node
	Space       units.Size `json:"space"`  // of the state folder; 0 leaves it to the file system
	Checkpoints units.Size `json:"checkpoints"`
	Image       units.Size `json:"image"`   // unpacked
	Pending     int        `json:"pending"` // proposals of all tasks
	Schedules   int        `json:"schedules"`
	Runs        int        `json:"runs"` // that each schedule keeps
}

var defaultLimits = Limits{
	TaskFile: task.MaxFileSize, Grants: 1000, Steps: 1000,
	WriteBody: 256 * units.MiB, Reply: 256 * units.MiB, Proposals: 100, Streams: 256,
	Log: 16 * units.MiB, Out: units.GiB, Inputs: units.GiB, CPUs: 8, Disk: 16 * units.GiB,
	InferCall: 64 * units.MiB, Source: 256 * units.MiB, State: 256 * units.MiB, Attachments: 4 * units.MiB, Children: 16, Depth: 3,
	Records: 500_000,
	Pending: 1000, Schedules: 100, Runs: 20,
	Running: 8, Queued: 1000, Checkpoints: 4 * units.GiB, Image: 16 * units.GiB,
}

// Validate refuses a limit of 0, which could be meant as "none" or as "unlimited".
func (l Limits) Validate() error {
	for field, value := range reflect.ValueOf(l).Fields() {
		if key := field.Tag.Get("json"); value.Int() <= 0 && key != "memory" && key != "space" {
			return yamlfile.At(fmt.Errorf("limits.%s must be more than 0 (leave it out for the default)", key), key)
		}
	}
	if least := 32 * units.MiB; l.Space != 0 && l.Space < least {
		return yamlfile.At(fmt.Errorf("limits.space is %s (use at least %s, or leave it out)", l.Space, least), "space")
	}
	if largest := units.Size(16 * task.MaxFileSize); l.TaskFile > largest {
		return yamlfile.At(fmt.Errorf("limits.task_file is %s (use at most %s)", l.TaskFile, largest), "task_file")
	}
	return nil
}

// Check refuses a task that is past a limit, and names the key to raise.
func (l Limits) Check(spec *task.Spec) error {
	return cmp.Or(
		atMost("grants", len(spec.Grants), l.Grants),
		atMost("steps", len(spec.Steps), l.Steps),
		atMost("cpus", spec.CPUs, l.CPUs),
		atMost("disk", spec.Disk, l.Disk),
		atMost("memory", spec.Memory, cmp.Or(l.Memory, spec.Memory)),
	)
}

func atMost[N int | units.Size](key string, asked, limit N) error {
	if asked > limit {
		return fmt.Errorf("%s: the task has %v, and this node allows %v (raise limits.%[1]s in hutch.yaml)", key, asked, limit)
	}
	return nil
}

// Retention bounds what a node keeps of work that is over.
type Retention struct {
	Tasks int        `json:"tasks" yamlfile:"nonzero"`
	Size  units.Size `json:"size" yamlfile:"nonzero"` // of their files, apart from checkpoints
	// Records is how many a node in no fleet keeps. Unset, it keeps all: they have no
	// other copy, and a task could push out the record of what it did.
	Records int `json:"records,omitempty" yamlfile:"nonzero"`
}

var defaultRetention = Retention{Tasks: 1000, Size: 2 * units.GiB}

func (r Retention) check() error {
	switch {
	case r.Tasks < 1:
		return yamlfile.At(errors.New("tasks must be more than 0 (leave it out for the default)"), "tasks")
	case r.Records < 0:
		return yamlfile.At(errors.New("records must be more than 0 (leave it out to keep them all)"), "records")
	}
	return nil
}
