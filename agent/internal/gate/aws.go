package gate

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"

	"github.com/hutch/hutch/agent/internal/s3"
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/protocol"
)

// perTryHeaders are those of an AWS client's own signature, and others that differ each time that it sends a request.
var perTryHeaders = []string{
	"Date", "X-Amz-Date", "X-Amz-Security-Token", "X-Amz-Content-Sha256", "Amz-Sdk-Invocation-Id", "Amz-Sdk-Request", "User-Agent", "X-Amz-User-Agent",
}

var s3Host = regexp.MustCompile(`(?:^|\.)s3[\w-]*?[.-](?:dualstack\.)?([a-z]+(?:-[a-z]+)+-\d+)\.amazonaws\.com(?:\.cn)?$`)

// awsScope takes a request that its client has not signed for one to S3.
func awsScope(r *grant.Request) protocol.AWSScope {
	if scope, signed := r.AWSScope(); signed {
		return scope
	}
	scope := protocol.AWSScope{Region: "us-east-1", Service: protocol.S3}
	if host := s3Host.FindStringSubmatch(r.Host); host != nil {
		scope.Region = host[1]
	}
	return scope
}

func signs(credential *secret.Credential) bool { return credential != nil && credential.AWS != nil }

// unsign strips a request that the node will sign of all that belongs to one try, so that a retry is the same write.
func (c *call) unsign(credential *secret.Credential) *http.Response {
	switch {
	case credential != nil && !signs(credential) && c.verdict.API == grant.AWS:
		return c.refuse(http.StatusForbidden, fmt.Errorf("secret %s is not an AWS key (store it with hutch secret set %[1]s --aws)", credential.Name))
	case !signs(credential):
		return nil
	case c.verdict.API != grant.AWS && !c.request.IsPlainS3():
		return c.refuse(http.StatusForbidden, errors.New("its method does not tell what this call to AWS does (add api: aws to the line, in the policy too)"))
	}
	header := http.Header(c.request.Header)
	if s3.IsChunked(header) {
		var err error
		if c.body, c.length, err = s3.Unchunk(c.body, header); err != nil {
			return c.refuse(http.StatusBadRequest, err)
		}
	}
	header.Set("Authorization", awsScope(c.request).Authorization())
	for _, name := range perTryHeaders {
		header.Del(name)
	}
	return nil
}

// unsignWrite is unsign where the secret is not needed yet. If it cannot be had now, only a write that the client has signed is refused.
func (c *call) unsignWrite() *http.Response {
	if c.verdict.Secret == "" {
		return nil
	}
	credential, err := c.gate.credential(c.ctx, c.cfg, c.task, c.request, c.verdict.Secret)
	if _, signed := c.request.AWSScope(); err != nil && (signed || c.verdict.API == grant.AWS) {
		return c.fail(err)
	}
	return c.unsign(credential)
}

// sumBody returns the SHA-256 of a read's body, which a signature covers.
func (c *call) sumBody() ([]byte, error) {
	start, err := io.ReadAll(io.LimitReader(c.body, smallBody))
	if err != nil {
		return nil, err
	}
	if len(start) < smallBody {
		c.body, c.length = bytes.NewReader(start), int64(len(start))
		return sumOf(bytes.NewReader(start))
	}
	if err := c.spoolForVerdict(io.MultiReader(bytes.NewReader(start), c.body), func() {}); err != nil {
		return nil, err
	}
	c.length = c.request.Whole.Size()
	if c.length > grant.WholeBodyLimit {
		return nil, forbidden{fmt.Errorf("the body of a read that is signed can have %d MiB (send it in smaller parts)", grant.WholeBodyLimit>>20)}
	}
	return sumOf(io.NewSectionReader(c.request.Whole, 0, c.length))
}

func sumOf(content io.Reader) ([]byte, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, content)
	return hash.Sum(nil), err
}

// awsError is the form in which an AWS client that expects XML shows a refusal, or nil for any other client.
func (c *call) awsError(status int, message string) []byte {
	if c.request == nil {
		return nil
	}
	scope, signed := c.request.AWSScope()
	isQuery := c.request.Header["X-Amz-Target"] == nil && c.request.Path == "/"
	var form string
	switch {
	case !signed || status < http.StatusBadRequest || scope.Service != protocol.S3 && !isQuery:
		return nil
	case scope.Service == protocol.S3:
		form = "%s"
	case scope.Service == "ec2":
		form = "<Response><Errors>%s</Errors></Response>"
	default:
		form = "<ErrorResponse>%s</ErrorResponse>"
	}
	code := cmp.Or(map[int]string{http.StatusForbidden: "AccessDenied"}[status], "HutchError")
	encoded, _ := xml.Marshal(struct { // strings always encode
		XMLName       xml.Name `xml:"Error"`
		Code, Message string
	}{Code: code, Message: message})
	return fmt.Appendf(nil, form, encoded)
}
