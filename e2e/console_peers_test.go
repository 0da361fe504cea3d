//go:build peers

package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/testpeer"
)

const checkoutTask = `name: fix-checkout
grants:
  - read: https://api.test/shop/**
  - write: POST https://api.test/shop/**
  - {write: "https://git.test/**", api: git, secret: GIT_TOKEN}
steps:
  - name: investigate
    run: |
      curl -sS https://api.test/shop/alerts/4812 https://api.test/shop/orders?state=failed https://api.test/billing/keys >/dev/null
      git clone -q -b main https://git.test/shop.git
      printf '\033[1mfound it\033[0m <img src=x onerror=alert(1)> \342\200\256txt.exe\n'
  - name: fix
    run: |
      cd shop
      sed -i 's/timeout=2)/timeout=10, key=order.id)/' checkout.py
      git commit -qam 'Give the bank longer to answer'
      echo '<script>alert(2)</script> 41 orders timed out' | tee /out/report.html | hutch-guest attach --name findings.md -
      echo '{"<b>orders</b>": 12345678901234567890123}' >/out/result.json
      git push -q origin main
  - name: report
    run: |
      head -c 2000000 /dev/zero | curl -sS --data-binary @- https://api.test/shop/dumps
      curl -sS -d '<b>done</b>' https://api.test/shop/notes
`

func TestPeerAPersonDecidesInTheConsole(t *testing.T) { eachBrowser(t, aPersonDecidesInTheConsole) }

func aPersonDecidesInTheConsole(t *testing.T) {
	root := t.TempDir()
	seed := capture(exec.Command("sh", "-ec", `cd "$0"; git init -qb main shop; cd shop
		printf 'def charge(order):\n    total = order.total()\n    receipt = bank.charge(total, timeout=2)\n    order.mark_paid(receipt)\n' >checkout.py
		git add .; git -c user.name=a -c user.email=a@a.test commit -qm Charge; git clone -q --bare . ../shop.git`, root))
	equal(t, "making the repository", seed, result{})
	mux := http.NewServeMux()
	mux.Handle("git.test/", testpeer.GitHandler(root, marker))
	mux.HandleFunc("api.test/", func(http.ResponseWriter, *http.Request) {})
	u := newUpstream(t, mux, "git.test", "api.test")
	n := newNode(t, "name: pi-athens-3\napprovals: {hold: 1h}\npower: {budget: 500W}\n"+u.hosts)
	n.setSecret("GIT_TOKEN", marker, "--host", "git.test")

	b, link := newBrowser(t), scanCode(t, n.ok("console", "--qr"))
	b.open(link)
	b.await("Nothing waits for you")
	id := n.ok("run", "-d", n.file("task.yaml", checkoutTask))
	b.await("git-receive-pack") // with no reload
	b.look("inbox")
	b.press("git-receive-pack")
	b.press("findings.md")
	b.await("shop/orders", "billing/keys", "Attached by the task", "<script>alert(2)</script>", "GIT_TOKEN", "23 h left")
	equal(t, "the added line", b.eval(`document.querySelector(".diff .good").innerText`), "+    receipt = bank.charge(total, timeout=10, key=order.id)")
	b.press("findings.md")
	b.eval("(document.activeElement.blur(), scrollTo(0, 0))")
	b.look("proposal")
	b.press("Approve")
	b.await("Sent. The answer was 200")

	b.press("Back to the inbox")
	b.press("shop/dumps")
	b.await("This is not all of it", fmt.Sprintf("%x", sha256.Sum256(make([]byte, 2_000_000))), "git-receive-pack")
	equal(t, "bytes downloaded", len(b.fetch("Download the body")), 2_000_000)
	b.look("binary")
	b.press("Deny")
	b.await("The agent gets to read this")
	b.keys("no dumps")
	b.look("deny")
	b.keys("\n")
	b.await("Denied. Nothing was sent")

	// Someone else is quicker, while this person is still writing a reason.
	b.press("Back to the inbox")
	b.press("shop/notes")
	b.await("<b>done</b>", "That is the whole body")
	b.press("Deny")
	n.ok("approve", n.awaitProposal(id, "pending").ID)
	b.press("Deny")
	b.await("Your denial came too late", "This decision was not counted", "Sent. The answer was 200")
	n.awaitState(id, "succeeded")

	b.eval(`document.querySelector('nav [href="#/tasks"]').focus()`)
	b.keys("\n")
	b.await("3 of 3")
	b.look("tasks")
	b.press("fix-checkout")
	b.await(`found it <img src=x onerror=alert(1)> \u{202e}txt.exe`, "no dumps", "Step 2 ended", "report.html", `"<b>orders</b>": 12345678901234567890123`)
	contains(t, b.fetch("report.html"), "41 orders")
	b.look("task")
	b.press("Rewind")
	b.await("Later checkpoints are dropped")
	b.press("Rewind")
	b.await("Rewound")
	n.awaitState(id, "succeeded")
	posts := ""
	for _, r := range u.requests("POST") {
		if !strings.HasSuffix(r.target, "git-upload-pack") {
			posts += r.target + " "
		}
	}
	equal(t, "writes", posts, "/shop.git/git-receive-pack /shop/notes ")

	b.press("Nodes")
	b.await("Last contact")
	b.look("node")
	b.press("Audit")
	b.await("Verified.")
	b.look("audit")
	b.eval(`document.querySelector("[name=text]").focus()`)
	b.keys("billing\n")
	eventually(t, "the filter leaves one record", func() bool { return b.eval(`document.querySelectorAll("tbody tr").length`) == "1" })
	equal(t, "lines of CSV", strings.Count(b.fetch("CSV"), "\n"), 2)

	n.ok("console", "revoke", decode[[]struct{ ID string }](n, "console", "ls")[0].ID)
	b.await("Pair this browser")
}

// scanCode reads the QR code that hutch console drew, as a phone would.
func scanCode(t *testing.T, printed string) string {
	t.Helper()
	const scale = 4
	var rows []string
	for line := range strings.Lines(printed) {
		if _, drawn, ok := strings.Cut(strings.TrimSuffix(line, "\x1b[0m\n"), "231m"); ok {
			for _, black := range []string{"█▀", "█▄"} {
				row := ""
				for _, r := range drawn {
					row += strings.Repeat(map[bool]string{true: "\x00", false: "\xff"}[strings.ContainsRune(black, r)], scale)
				}
				rows = append(rows, strings.Repeat(row, scale))
			}
		}
	}
	if len(rows) == 0 {
		t.Fatalf("no code in %q", printed)
	}
	picture := t.TempDir() + "/code.pgm"
	writeFile(t, picture, fmt.Sprintf("P5 %d %d 255\n%s", len(rows[0])/scale, len(rows)*scale, strings.Join(rows, "")))
	scanned := capture(exec.Command("zbarimg", "--nodbus", "--raw", "-q", picture))
	link := strings.TrimSpace(scanned.stdout)
	if link == "" || !strings.HasSuffix(printed, "\n"+link) {
		t.Fatalf("the code reads %+v", scanned)
	}
	return link
}
