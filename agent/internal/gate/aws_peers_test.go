//go:build peers

package gate

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/vm/channel"
)

const bucket = "https://s3.test/logs"

func newBucket(t *testing.T) (*node, *testpeer.ObjectStore) {
	n, server := newNode(t), testpeer.MinIO(t, "s3.test", "agent", marker)
	server.Curl("PUT", "/logs")
	n.list("s3.test", server.Addr, "ca: "+server.CA)
	check(n.Secrets.Set(api.Secret{Name: "KEY", AWS: must(api.ParseAWSKey("agent:" + marker)), Hosts: []api.Binding{{Host: "s3.test"}}}))
	return n, server
}

// signed returns the headers of a client's own signature, which is long out of date, and another on each day.
func signed(service string, day int, more ...string) []string {
	return append(more, fmt.Sprintf("X-Amz-Date: 202001%02dT000000Z", day), fmt.Sprint("Amz-Sdk-Request: attempt=", day),
		fmt.Sprintf("Authorization: AWS4-HMAC-SHA256 Credential=DUMMY/202001%02d/us-east-1/%s/aws4_request, SignedHeaders=host, Signature=%[1]d", day, service))
}

func TestPeerAWriteToS3IsSignedWhenItIsSent(t *testing.T) {
	n, server := newBucket(t)
	g := n.run("write: " + bucket + "/** + api: aws + secret: KEY")
	const object = bucket + "/dt=1/a%20b+%C3%A9"
	try := func(day int) *pending {
		body := fmt.Sprintf("5;chunk-signature=%d\r\nhello\r\n0;chunk-signature=%[1]d\r\nx-amz-checksum-crc32:NhCmhg==\r\n\r\n", day)
		return g.start("PUT "+object, body, signed("s3", day, "X-Amz-Content-Sha256: STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER",
			"Content-Encoding: aws-chunked", "X-Amz-Decoded-Content-Length: 5", "X-Amz-Trailer: x-amz-checksum-crc32")...)
	}
	first := try(1)
	e := n.asking()
	first.Close()
	g.awaitWaits(0)
	retry := try(2)
	g.awaitWaits(1)
	equal(t, "the proposals and the preview", fmt.Sprint(n.proposals(), " ", e.Preview), "1 hello")
	n.decide(e, api.Approve)
	retry.answer().is(200)
	equal(t, "the object", server.Curl("GET", "/logs/dt%3D1/a%20b%2B%C3%A9"), "hello")
	g.do("GET "+object, "").is(200, "hello")
	g.do("GET "+bucket+"?list-type=2&prefix=dt%3D1%2Fa%20", "", signed("s3", 1, "X-Amz-Content-Sha256: UNSIGNED-PAYLOAD")...).is(200, "<KeyCount>1<")
	g.do("GET https://s3.test/other", "", signed("s3", 1)...).is(403, "<Code>AccessDenied</Code>", "read: https://s3.test/other", "secret: KEY")
	g.do("PUT "+object, "5\r\nhel", signed("s3", 1, "X-Amz-Content-Sha256: STREAMING-UNSIGNED-PAYLOAD-TRAILER")...).is(400, "aws-chunked")
}

func TestPeerAMultipartUploadIsOneApproval(t *testing.T) {
	n, server := newBucket(t)
	n.configure("limits: {write_body: 1MiB}")
	g := n.run("write: PUT " + bucket + "/** + secret: KEY")
	begin := func() string {
		begun := g.do("POST "+bucket+"/big?uploads", "", signed("s3", 1, "Content-Type: text/csv", "X-Amz-Checksum-Algorithm: CRC32")...).is(200)
		return bucket + "/big?uploadId=" + regexp.MustCompile(`<UploadId>(.*)</Up`).FindStringSubmatch(begun.body)[1]
	}
	upload, list := begin(), ""
	for i, content := range []string{"one,", "two"} {
		tag := g.do(fmt.Sprint("PUT ", upload, "&partNumber=", i+1), content, signed("s3", 1)...).is(200).header.Get("Etag")
		list += fmt.Sprintf("<Part><ETag>%s</ETag><PartNumber>%d</PartNumber></Part>", tag, i+1)
	}
	list = "<CompleteMultipartUpload>" + list + "</CompleteMultipartUpload>"
	g.do("PUT "+upload+"&partNumber=3", strings.Repeat("x", 1<<20), signed("s3", 1)...).is(413, "limits.write_body")
	g.do("POST "+strings.Replace(upload, "/logs/", "/other/", 1), list, signed("s3", 1)...).is(400, "not known")
	g.do("DELETE "+begin(), "", signed("s3", 1)...).is(204)

	g.raw(channel.Request{ID: 99}, wire("POST "+upload, list, signed("s3", 1)...))
	e := n.asking()
	g.awaitWaits(1)
	equal(t, "what is asked", fmt.Sprint(n.proposals(), " ", e.Method, " ", e.URL, " ", e.Preview), "1 PUT "+bucket+"/big one,two")
	equal(t, "whether the server has heard of it", strings.Contains(server.Curl("GET", "/logs?uploads="), "<Upload>"), false)
	ledger := g.session.Ledger()
	g.stop()
	n.decide(e, api.Approve)
	n.until(e.ID, (*approval.Entry).Ready)
	n.boot(g.task, ledger).raw(channel.Request{ID: 99, Again: true}, wire("POST "+upload, list, signed("s3", 1)...)).
		answer().is(200, "<CompleteMultipartUploadResult>", "<ETag>")
	contains(t, server.Curl("GET", "/logs/big", "-i"), "text/csv", "one,two")
	equal(t, "the parts that are left", len(must(os.ReadDir(string(n.Parts(g.task.ID))))), 0)
}

func TestPeerASessionFromACommand(t *testing.T) {
	n, _ := newBucket(t)
	const assume, form = "Action=AssumeRole&Version=2011-06-15", "Content-Type: application/x-www-form-urlencoded"
	ask := func(line string) *answer {
		return n.run(line+" + secret: KEY").do("POST https://s3.test/", assume, signed("sts", 1, form)...)
	}
	ask("read: POST https://s3.test/").is(403, "add api: aws")
	ask("write: https://s3.test/** + api: aws").is(403, "<ErrorResponse>", "sts:AssumeRole hands out a credential")
	session := ask("read: https://s3.test/ + api: aws + actions: ['sts:AssumeRole']").is(200).body
	field := func(name string) string {
		return regexp.MustCompile("<" + name + ">([^<]*)").FindStringSubmatch(session)[1]
	}

	printed := func(secret string, life time.Duration) string {
		return fmt.Sprintf(`{"Version": 1, "AccessKeyId": %q, "SecretAccessKey": %q, "SessionToken": %q, "Expiration": %q}`,
			field("AccessKeyId"), secret, field("SessionToken"), time.Now().Add(life).Format(time.RFC3339))
	}
	n.configure("secrets: {SESSION: {command: cat " + n.file("session", printed("expired", 0)) + ", refresh: 1h, hosts: [s3.test]}}")
	g := n.run("read: https://s3.test/** + api: aws + secret: SESSION")
	g.do("GET "+bucket, "").is(403, "SignatureDoesNotMatch")
	n.file("session", printed(field("SecretAccessKey"), time.Hour))
	for deadline := time.Now().Add(hangTimeout); g.do("GET "+bucket, "").status != 200; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the key is not renewed")
		}
	}
}
