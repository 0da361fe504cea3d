//go:build peers

package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/testpeer"
)

const awsSecret, dbPassword = "aws-3f9c/Secret+71d2", "db-82be-Password-55a0"

// incident is a node that is set up as the example's README says, with real servers.
type incident struct {
	*node
	db      *testpeer.Database
	objects *testpeer.ObjectStore
}

func newIncident(t *testing.T, config string) incident {
	i := incident{newNode(t, config), testpeer.Postgres(t, "db.lan"), testpeer.MinIO(t, "s3.lan", "agent", awsSecret)}
	i.db.SQL("postgres", "CREATE DATABASE shop")
	i.db.SQL("shop", "CREATE TABLE orders (id int PRIMARY KEY, state text); INSERT INTO orders VALUES (1041, 'paid'), (1042, 'charging')")
	i.db.AddRole("shop", "hutch_agent", dbPassword)
	i.objects.Curl("PUT", "/logs")
	i.importRoot("incident")
	i.ok("host", "add", "s3.lan", "--address", i.objects.Addr, "--ca", i.objects.CA)
	i.ok("host", "add", "db.lan", "--address", i.db.Addr, "--ca", i.db.CA)
	i.setSecret("AWS_KEY", "agent:"+awsSecret, "--aws", "--host", "s3.lan")
	i.setSecret("DB_PASSWORD", dbPassword, "--host", "db.lan")
	return i
}

func (i incident) states() string {
	return i.db.SQL("shop", "SELECT string_agg(state, ' ' ORDER BY id) FROM orders")
}

func TestPeerIncidentExample(t *testing.T) {
	t.Parallel()
	i := newIncident(t, "approvals: {hold: 1h}")
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "shop_stuck_orders 1") }))
	defer shop.Close()
	prometheus := testpeer.Prometheus(t, shop.Listener.Addr().String())
	i.ok("host", "add", "prometheus.lan", "--address", prometheus)
	i.objects.Curl("PUT", "/logs/checkout.log", "--data-binary", "INFO order=1041 paid\nERROR order=1042 the card's bank timed out\n")
	eventually(t, "Prometheus has the metric", func() bool {
		reply, err := http.Get("http://" + prometheus + "/api/v1/query?query=shop_stuck_orders")
		must(t, err)
		defer reply.Body.Close()
		body, _ := io.ReadAll(reply.Body)
		return bytes.Contains(body, []byte(`"value"`))
	})
	example, err := filepath.Abs("../examples/incident/task.yaml")
	must(t, err)

	id := i.ok("run", "-d", example)
	p := i.awaitProposal(id, "pending")
	const statement = "UPDATE orders SET state = 'retry' WHERE id = 1042"
	contains(t, p.Preview, statement)
	equal(t, "the rows before approval", i.states(), "paid charging")
	// The statement shows that each search reaches what it is meant to.
	equal(t, "what the guest's memory holds", foundIn(memoryOf(t, i.vms()), statement, awsSecret, dbPassword), statement)

	i.stop() // which parks the task
	i.start()
	contains(t, i.ok("approve", p.ID), "it is committed")
	i.awaitState(id, "succeeded")
	contains(t, i.ok("logs", id), "Prometheus: 1 stuck", "about order 1042", "order 1042 is charging", "UPDATE 1")
	equal(t, "the rows and the proposals", fmt.Sprint(i.states(), " ", len(i.proposals())), "paid retry 1")
	equal(t, "what the checkpoints hold", foundIn(filesUnder(t, i.home+"/tasks/"+id+"/checkpoints"), statement, awsSecret, dbPassword), statement)
	equal(t, "what the log holds", foundIn([][]byte{[]byte(i.ok("audit", "export"))}, statement, awsSecret, dbPassword), statement)
	equal(t, "what any file but the secrets' holds", foundIn(filesUnder(t, i.home), statement, awsSecret, dbPassword), statement)
}

func foundIn(pieces [][]byte, texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool {
		return !slices.ContainsFunc(pieces, func(piece []byte) bool { return bytes.Contains(piece, []byte(text)) })
	}), ", ")
}

// memoryOf returns the RAM of some VMs: in each process, the mappings of a template's file.
func memoryOf(t *testing.T, pids []int) (pieces [][]byte) {
	for _, pid := range pids {
		memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
		must(t, err)
		for line := range strings.Lines(readFile(t, fmt.Sprintf("/proc/%d/maps", pid))) {
			if !strings.Contains(line, "/templates/") {
				continue
			}
			from, to, _ := strings.Cut(strings.Fields(line)[0], "-")
			start, _ := strconv.ParseInt(from, 16, 64)
			end, _ := strconv.ParseInt(to, 16, 64)
			piece := make([]byte, end-start)
			_, err := memory.ReadAt(piece, start)
			must(t, err)
			pieces = append(pieces, piece)
		}
		memory.Close()
	}
	return pieces
}

func filesUnder(t *testing.T, dir string) (contents [][]byte) {
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.HasPrefix(entry.Name(), "secrets.json") {
			content, _ := os.ReadFile(path) // the node may remove a file meanwhile
			contents = append(contents, content)
		}
		return err
	}))
	return contents
}

const stockClients = `
import boto3, botocore, psycopg
s3 = boto3.client("s3", endpoint_url="https://s3.lan")
s3.put_object(Bucket="logs", Key="a b/é.txt", Body=b"from boto3")
print("got", s3.get_object(Bucket="logs", Key="a b/é.txt")["Body"].read().decode())
print("listed", [o["Key"] for o in s3.list_objects_v2(Bucket="logs")["Contents"]])
for service, call in [
    ("s3", lambda c: c.list_objects_v2(Bucket="other")),
    ("sts", lambda c: c.get_session_token()),
    ("secretsmanager", lambda c: c.get_secret_value(SecretId="a")),
]:
    try:
        call(boto3.client(service, endpoint_url="https://s3.lan", region_name="us-east-1"))
    except botocore.exceptions.ClientError as e:
        print(e)
with psycopg.connect("postgres://hutch_agent@db.lan/shop?sslmode=verify-full") as db:
    print("read", db.execute("SELECT state FROM orders WHERE id = %s", [1042]).fetchone()[0])
    print("updated", db.execute("UPDATE orders SET state = %s WHERE id = %s", ["retry", 1042]).rowcount)
    with db.transaction():
        db.cursor().executemany("INSERT INTO orders VALUES (%s, %s)", [(n, "new") for n in range(2000, 2007)])
    print("counted", db.execute("SELECT count(*) FROM orders").fetchone()[0])
`

func TestPeerStockClientsOfAWSAndPostgreSQL(t *testing.T) {
	t.Parallel()
	const lines = `{write: "https://s3.lan/logs/**", api: aws, secret: AWS_KEY}, {write: "postgres://hutch_agent@db.lan/shop", secret: DB_PASSWORD`
	i := newIncident(t, "approvals: {hold: 1s}\npolicy: ["+lines+", dry_run: {rollback: true}}]")
	i.file("work/clients.py", stockClients)
	big := strings.Repeat("0123456789abcdef", 9<<16)
	i.file("work/big", big)
	id := i.ok("run", "-d", i.file("work/task.yaml", `{image: incident, memory: 1GiB, inputs: [clients.py, big], env: {PYTHONPATH: /opt/python},
grants: [`+lines+`}],
steps: [{run: python3 clients.py}, {run: "python3 -m awscli --endpoint-url https://s3.lan s3 cp --no-progress big s3://logs/big"}]}`))
	for _, shown := range [][]string{{"from boto3"}, {"9 statements, tried and rolled back", "gave UPDATE 1", "$2 = '1042'"}, {"the whole is 9437184 bytes"}} {
		p := i.awaitProposal(id, "pending")
		i.awaitState(id, "parked")
		contains(t, p.Preview, shown...)
		i.ok("approve", p.ID)
	}
	i.awaitState(id, "succeeded")
	contains(t, i.ok("logs", id), "got from boto3", "listed ['a b/é.txt']", "(AccessDenied) when calling the ListObjectsV2 operation: hutch: not allowed",
		`actions: ["sts:GetSessionToken"]`, `actions: ["secretsmanager:GetSecretValue"]`, "read charging\nupdated 1\ncounted 9", "upload: ./big")
	equal(t, "the object", sha256.Sum256([]byte(i.objects.Curl("GET", "/logs/big"))), sha256.Sum256([]byte(big)))
	equal(t, "the rows and the proposals", fmt.Sprint(i.states(), " ", len(i.proposals())), "paid retry new new new new new new new 3")
	equal(t, "the steps of the multipart upload", len(i.audit("upload")), 3)
}
