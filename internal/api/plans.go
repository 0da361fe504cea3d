package api

// MethodPlan is the Method of a proposal that holds the writes of a rehearsed step. Its URL is "plan:" and the step's name.
const MethodPlan = "PLAN"

// PlannedWrite is one request of a plan. Its headers and body are in the body of the plan's proposal.
type PlannedWrite struct {
	Method string `json:"method"`
	URL    string `json:"url"`
	Secret string `json:"secret,omitempty"` // its name
	// Opaque is set for a connection. The task opens it once the writes before it are done, under a proposal of its own that has the plan's votes.
	Opaque bool `json:"opaque,omitempty"`
	// Unchanged is set if its dry run changed nothing. The preview leaves it out, and it is sent all the same.
	Unchanged bool `json:"unchanged,omitempty"`
	// NoDryRun says why it was not rehearsed.
	NoDryRun string `json:"no_dry_run,omitempty"`
	// State is empty until it goes out, then Unknown, and Sent once it is answered.
	State  ProposalState `json:"state,omitempty"`
	Status int           `json:"status,omitempty"` // of the upstream's reply
}

// Done reports whether the upstream has carried the write out. One that a person has settled as sent has no status.
func (w PlannedWrite) Done() bool { return w.State == Sent && (w.Status == 0 || w.Status/100 == 2) }
