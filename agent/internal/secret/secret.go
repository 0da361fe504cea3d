// Package secret holds credentials on the host, sets them on requests and blanks them in replies.
package secret

import (
	"encoding/base64"
	"fmt"
	"net/http"

	"github.com/hutch/hutch/internal/api"
)

// Dummy is the value that a guest finds in a secret's variable. SDKs refuse to start if the variable is unset.
const Dummy = "hutch-holds-this-secret"

// For returns the secret in the form that one host takes. It fails if the secret is not bound to that host.
func For(s api.Secret, host string, port int) (*Credential, error) {
	form, bound := s.BindingFor(host, port)
	if !bound {
		return nil, fmt.Errorf("secret %s is not bound to %s (hutch secret set %[1]s --host %[2]s)", s.Name, host)
	}
	return &Credential{Secret: s, form: form}, nil
}

// Credential is a secret on its way to one host.
type Credential struct {
	api.Secret
	form api.Binding
}

// Set puts the credential on a request, in place of any that the guest chose:
// those could send the task's data to another account on the same host.
func (c *Credential) Set(header http.Header) {
	for _, name := range []string{"Authorization", "Cookie", "X-Api-Key", "Api-Key", "Private-Token"} {
		header.Del(name)
	}
	switch {
	case c.Value == "":
	case c.form.Header != "":
		header.Set(c.form.Header, string(c.Value))
	case c.form.Basic != "":
		header.Set("Authorization", "Basic "+c.basic())
	default:
		header.Set("Authorization", "Bearer "+string(c.Value))
	}
}

// MayBeRefusedBy reports whether a reply's status may mean that the credential has expired.
func (c *Credential) MayBeRefusedBy(status int) bool {
	isSession := c.AWS != nil && c.AWS.SessionToken != ""
	return status == http.StatusUnauthorized || isSession && (status == http.StatusBadRequest || status == http.StatusForbidden)
}

func (c *Credential) basic() string {
	return base64.StdEncoding.EncodeToString([]byte(c.form.Basic + ":" + string(c.Value)))
}
