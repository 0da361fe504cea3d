package gate

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/api"
)

// setProposer says whose write it is, which is the scope of a standing decision.
// A guest picks its children's names, so a child is known by the root of its tree too.
func (c *call) setProposer(e *approval.Entry) {
	_, e.Owner, _ = strings.Cut(c.task.Owner, "/") // without the uid, which differs between nodes
	if len(c.task.AncestorIDs) == 0 {
		return
	}
	e.Root = c.task.idOf(len(c.task.AncestorIDs))
	if root, err := c.gate.LookupTask(e.Root); err == nil {
		e.Root = cmp.Or(root.Name, e.Root)
	}
}

// checkDenied returns a *approval.DeniedError for a write of a plan that a standing denial covers.
func (c *call) checkDenied(write *approval.Entry) error {
	c.setProposer(write)
	return c.gate.Proposals.Standing.CheckDenied(write)
}

// refuseDenied answers as a person's denial does.
func (c *call) refuseDenied(denial *approval.DeniedError) *http.Response {
	record := c.refusalRecord(http.StatusForbidden, denial)
	record.Standing, record.Principal, record.Digest = denial.ID, denial.By, denial.Digest
	c.audit(record)
	return c.explain(http.StatusForbidden, string(api.Denied), "the write was not sent: "+denial.Error(), "")
}
