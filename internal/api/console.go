package api

import (
	"time"
)

// ConsoleLink pairs the one browser that opens it first.
type ConsoleLink struct {
	URL      string    `json:"url"`
	Expires  time.Time `json:"expires"`
	Local    bool      `json:"local"` // it opens only on the machine that made it
	Problems []string  `json:"problems,omitempty"`
}

// Device is a browser that is paired with the console. It acts as the person who made its link.
type Device struct {
	ID     string    `json:"id"`
	Name   string    `json:"name"`
	Person string    `json:"person"`
	UID    uint32    `json:"uid"`
	Paired time.Time `json:"paired"`
}
