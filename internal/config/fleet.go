package config

import (
	"errors"
	"time"

	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/internal/yamlfile"
)

// Fleet is how a node that has joined one uses its link.
type Fleet struct {
	// Brokers replace the addresses that the node was given when it joined.
	Brokers []string `json:"brokers,omitempty"`
	// PushDaily caps the bytes of images and models that it fetches in a day.
	PushDaily units.Size `json:"push_daily" yamlfile:"nonzero"`
	// KeepRecords is how many audit records it keeps of those that the hub holds.
	KeepRecords int `json:"keep_records" yamlfile:"nonzero"`
	// Trial is how long the hub has to answer under a configuration that the fleet has applied, before the node undoes it.
	Trial units.Duration `json:"trial" yamlfile:"nonzero"`
}

var defaultFleet = Fleet{PushDaily: units.GiB, KeepRecords: 100_000, Trial: units.Duration(5 * time.Minute)}

func (f Fleet) check() error {
	if f.KeepRecords < 1 {
		return yamlfile.At(errors.New("keep_records must be more than 0"), "keep_records")
	}
	if f.Brokers == nil {
		return nil
	}
	return yamlfile.At(broker.Options{URLs: f.Brokers}.Check(), "brokers")
}
