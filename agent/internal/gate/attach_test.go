package gate

import (
	"crypto/sha256"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/audit"
)

const attach = "PUT http://task.hutch/attachments/"

func TestAProposalKeepsTheAttachmentsThatItWasMadeWith(t *testing.T) {
	n := newNode(t)
	g := n.run(mayWrite)
	g.do(attach+"the%20bed.txt", "dry").is(200)
	first := n.propose(g.task, "open")
	g.do(attach+"the%20bed.txt", "wet").is(200)
	for content, e := range map[string]*approval.Entry{"dry": first, "wet": n.propose(g.task, "close")} {
		equal(t, "the list", fmt.Sprint(e.Attachments), fmt.Sprintf("[{the bed.txt 3 %x task}]", sha256.Sum256([]byte(content))))
		file := must(n.Proposals.Attachment(e, "the bed.txt"))
		equal(t, "the content", string(must(io.ReadAll(file))), content)
		file.Close()
	}
	equal(t, "another task's", len(n.propose(n.task(mayWrite), "open").Attachments), 0)
	equal(t, "records", len(n.records(audit.Attach)), 2)

	n.run().do(attach+"unused", "x").is(200)
	check(n.DB.Commit(func(tx *audit.Tx) error { return n.Proposals.Forget(tx, nil) })) // this node stores no tasks
	equal(t, "files of tasks that are gone", len(must(filepath.Glob(n.dir+"/proposals/*.attachment"))), 0)
}

func TestAttachmentsAreBounded(t *testing.T) {
	n := newNode(t)
	n.configure("limits: {attachments: 1KiB}")
	g := n.run(mayWrite)
	g.do(attach+"a", strings.Repeat("a", 1025)).is(413, "limits.attachments")
	g.do(attach+"a", strings.Repeat("a", 1000)).is(200)
	g.do(attach+"a", strings.Repeat("a", 1000)).is(200) // as after a rewind
	g.do(attach+"b", strings.Repeat("b", 25)).is(413, "1KiB")
	for _, name := range []string{"", "..%2Fx", ".profile", "a%1B%5B2J", "%FF", strings.Repeat("n", 129)} {
		g.do(attach+name, "x").is(400, "not a name")
	}
	for i := range 15 {
		g.do(fmt.Sprint(attach, i), "x").is(200)
	}
	g.do(attach+"last", "x").is(413, "16 names")
	equal(t, "listed", len(n.propose(g.task, "x").Attachments), 16)
	equal(t, "files", len(must(filepath.Glob(n.dir+"/proposals/*.attachment"))), 2)
}
