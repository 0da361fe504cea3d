package secret

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/protocol"
)

// AWSDummies are the variables with which stock clients start and sign. The last keeps them from looking for a role on the network.
var AWSDummies = []string{"AWS_ACCESS_KEY_ID=HUTCHHOLDSTHISKEY000", "AWS_SECRET_ACCESS_KEY=" + Dummy, "AWS_EC2_METADATA_DISABLED=true"}

// IsAWS reports whether a task's secret is known to be an AWS key. It runs no command.
func (s *Store) IsAWS(cfg *config.Config, task, name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lent[task][name].AWS != nil || cfg.Secrets[name].AWS || s.stored[name].AWS != nil
}

// Sign signs a request with an AWS key, as of now. bodySum is the body's SHA-256.
func (c *Credential) Sign(out *http.Request, scope protocol.AWSScope, bodySum []byte) error {
	isS3, payload := strings.HasPrefix(scope.Service, protocol.S3), fmt.Sprintf("%x", bodySum)
	if isS3 {
		out.Header.Set("X-Amz-Content-Sha256", payload)
		out.URL.Opaque, out.URL.RawPath = "", httpbinding.EscapePath(out.URL.Path, false) // the one spelling that S3 checks
	}
	// Proxies change this header, so it is left unsigned.
	if encodings := out.Header["Accept-Encoding"]; encodings != nil {
		delete(out.Header, "Accept-Encoding")
		defer func() { out.Header["Accept-Encoding"] = encodings }()
	}
	key := aws.Credentials{AccessKeyID: c.AWS.ID, SecretAccessKey: string(c.AWS.Secret), SessionToken: string(c.AWS.SessionToken)}
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = isS3 })
	return signer.SignHTTP(out.Context(), key, out, payload, scope.Service, scope.Region, time.Now())
}
