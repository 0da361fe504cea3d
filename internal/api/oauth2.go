package api

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/yamlfile"
)

// OAuth2 says how the node gets an access token. With a RefreshToken it uses that grant, and else client credentials.
type OAuth2 struct {
	TokenURL string `json:"token_url"`
	ClientID string `json:"client_id"`
	// ClientSecret and RefreshToken are the names of other secrets, so that a file which has them can be shared.
	ClientSecret string   `json:"client_secret,omitempty"`
	RefreshToken string   `json:"refresh_token,omitempty"`
	Scopes       []string `json:"scopes,omitempty"`
}

// Endpoint is the request for a token.
func (o *OAuth2) Endpoint() (*grant.Request, error) {
	r, err := grant.Canonical(http.MethodPost, strings.TrimSpace(o.TokenURL), nil)
	if err == nil && !r.IsHTTP() {
		err = errors.New("it is not for HTTP")
	}
	return r, err
}

// Check never repeats a secret's name, which may be a value pasted in its place.
func (o *OAuth2) Check() error {
	endpoint, err := o.Endpoint()
	switch {
	case err != nil:
		return yamlfile.At(fmt.Errorf("oauth2 needs a token_url such as https://login.example.com/token: %w", err), "token_url")
	case o.ClientID == "":
		return errors.New("oauth2 needs a client_id")
	case o.ClientSecret == "" && o.RefreshToken == "":
		return errors.New("oauth2 needs client_secret, refresh_token or both")
	}
	for _, field := range [][2]string{{"client_secret", o.ClientSecret}, {"refresh_token", o.RefreshToken}} {
		if key, name := field[0], field[1]; name != "" && grant.CheckSecretName(name) != nil {
			err := fmt.Errorf("%s takes the name of a secret, and not its value (store that with hutch secret set NAME --host %s)", key, endpoint.Host)
			return yamlfile.At(err, key)
		}
	}
	return nil
}
