package report

// Desired is how far a node has come with its deployments. A node that takes none leaves it out of its status.
type Desired struct {
	Have        []string   `json:"have,omitempty"` // the ids of the admin's statements that the hub need not send
	Deployments []Progress `json:"deployments,omitempty"`
	// Unused names those that it holds, and that do not select it. They are kept up to date, since a label could wake them.
	Unused []string `json:"unused,omitempty"`
}

// The states of a deployment on a node.
const (
	Converged = "converged"
	Pending   = "waiting"
	Failed    = "failed"
)

// Progress is one deployment on one node.
type Progress struct {
	Name    string `json:"name"`
	Serial  int64  `json:"serial"`            // of the version that the state is about
	Version int    `json:"version,omitempty"` // the last that it had whole
	State   string `json:"state"`
	// Reason is why it waits or has failed. Once it has converged, it is what is wrong with the deployment's schedules.
	Reason string `json:"reason,omitempty"`
	Paused bool   `json:"paused,omitempty"` // a transfer waits for the next day's allowance
	// Restored is set while a schedule's writes need a person, after a restore of the node.
	Restored bool `json:"restored,omitempty"`
	// Untried is set while it is too early to say whether a schedule's runs fail under this version.
	Untried bool `json:"untried,omitempty"`
}
