package api

// MethodPlan is the Method of a proposal that holds the writes of a rehearsed step. Its URL is "plan:" and the step's name.
const MethodPlan = "PLAN"

// PlannedWrite is one request of a plan. Its headers and body are in the body of the plan's proposal.
type PlannedWrite struct {
	Method string `json:"method"`
	URL    string `json:"url"`
	// Unchanged is set if its dry run changed nothing. The preview leaves it out, and it is sent all the same.
	Unchanged bool `json:"unchanged,omitempty"`
	// NoDryRun says why it was not rehearsed. Only the last write of a plan can have this.
	NoDryRun string `json:"no_dry_run,omitempty"`
	// State is Sent or Unknown once it has gone out, and empty until then.
	State  ProposalState `json:"state,omitempty"`
	Status int           `json:"status,omitempty"` // of the upstream's reply
}

// Done reports whether the upstream has carried the write out.
func (w PlannedWrite) Done() bool { return w.State == Sent && w.Status/100 == 2 }
