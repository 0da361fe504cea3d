package secret

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
)

const (
	tokenTimeout = 30 * time.Second
	// failurePause keeps a task's retries from locking the account.
	failurePause = 10 * time.Second
	// usualLifetime is for a token whose server does not say.
	usualLifetime = 5 * time.Minute
)

// accessToken is the latest of one OAuth2 secret. It is kept in memory alone.
type accessToken struct {
	asking sync.Mutex // held while the server is asked, so that it is asked once

	mu       sync.Mutex
	login    login // what it was fetched with
	value    api.SecretValue
	previous api.SecretValue // may still be valid, so it is blanked too
	err      error
	fetched  time.Time
	until    time.Time // value or err holds until then
}

// login is an OAuth2 secret with the values of the secrets that it names.
type login struct {
	api.OAuth2
	clientSecret, refreshToken api.SecretValue
}

// Token returns an OAuth2 secret with its present access token as its value. via reaches its token_url.
func (s *Store) Token(ctx context.Context, cfg *config.Config, secret api.Secret, via http.RoundTripper) (api.Secret, error) {
	l, err := s.loginOf(ctx, cfg, *secret.OAuth2)
	if err != nil {
		return api.Secret{}, fmt.Errorf("secret %s: %w", secret.Name, err)
	}
	entry, _ := s.tokens.LoadOrStore(secret.Name, &accessToken{})
	t := entry.(*accessToken)
	t.asking.Lock()
	defer t.asking.Unlock()
	if t.isDue(l) {
		// A server that rotates has spent the refresh token once it answers, so a client that leaves must not cut this off.
		fetched, err := s.fetchToken(context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, clientOf(via)), l)
		t.set(l, fetched, err)
	}
	if err := s.saveRotated(); err != nil {
		return api.Secret{}, fmt.Errorf("secret %s: store its new refresh token: %w (make room before the node stops, or it is lost)", secret.Name, err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err != nil {
		return api.Secret{}, fmt.Errorf("secret %s: %w", secret.Name, t.err)
	}
	secret.Value, secret.Related = t.value, []api.SecretValue{t.previous, l.clientSecret, l.refreshToken, s.latestRefreshToken(l)}
	return secret, nil
}

func clientOf(via http.RoundTripper) *http.Client {
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: via, Timeout: tokenTimeout, CheckRedirect: stay}
}

func (s *Store) loginOf(ctx context.Context, cfg *config.Config, o api.OAuth2) (login, error) {
	endpoint, err := o.Endpoint()
	value := func(key, name string) api.SecretValue {
		if name == "" || err != nil {
			return ""
		}
		found, getErr := s.Get(ctx, cfg, name)
		_, bound := found.BindingFor(endpoint.Host, endpoint.Port)
		if errors.Is(getErr, errNoSecret) || getErr == nil && (!bound || found.Value == "") {
			// The name is left out, since it may be a value that was pasted in its place.
			getErr = fmt.Errorf("its %s must name a secret that is bound to %s (hutch secret set NAME --host %[2]s)", key, endpoint.Host)
		}
		err = getErr
		return found.Value
	}
	l := login{o, value("client_secret", o.ClientSecret), value("refresh_token", o.RefreshToken)}
	return l, err
}

func (t *accessToken) isDue(l login) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !reflect.DeepEqual(t.login, l) || !time.Now().Before(t.until)
}

// set goes by the monotonic clock, so a wrong date does no harm.
func (t *accessToken) set(l login, fetched *oauth2.Token, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.login, t.err, t.fetched, t.until = l, err, time.Now(), time.Now().Add(failurePause)
	if err != nil {
		return
	}
	lifetime := usualLifetime
	if !fetched.Expiry.IsZero() {
		lifetime = max(time.Until(fetched.Expiry)*9/10, time.Second/2)
	}
	t.previous, t.value, t.until = t.value, api.SecretValue(fetched.AccessToken), time.Now().Add(lifetime)
}

// expire is for a token that an upstream has refused.
func (t *accessToken) expire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if soonest := t.fetched.Add(time.Second); t.err == nil && soonest.Before(t.until) {
		t.until = soonest
	}
}

func (s *Store) fetchToken(ctx context.Context, l login) (*oauth2.Token, error) {
	if l.refreshToken == "" {
		token, err := l.ask(ctx, nil)
		return token, l.explain(err, "")
	}
	lock, _ := s.refreshing.LoadOrStore(l.RefreshToken, new(sync.Mutex))
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()
	latest := s.latestRefreshToken(l)
	token, err := l.ask(ctx, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {string(latest)}})
	if err == nil && token.RefreshToken != "" && token.RefreshToken != string(latest) {
		s.rotate(l, api.SecretValue(token.RefreshToken))
	}
	return token, l.explain(err, latest)
}

// ask sends the client's secret in the header, and then in the form if the server has refused it there.
// The library would ask again after any failure, and so could send a refresh token that is spent.
func (l login) ask(ctx context.Context, grant url.Values) (*oauth2.Token, error) {
	// This config passes the scopes on, which oauth2.Config does not for a refresh.
	c := clientcredentials.Config{ClientID: l.ClientID, ClientSecret: string(l.clientSecret), TokenURL: l.TokenURL, Scopes: l.Scopes, EndpointParams: grant}
	if l.clientSecret != "" {
		c.AuthStyle = oauth2.AuthStyleInHeader
		token, err := c.Token(ctx)
		refusal, answered := errors.AsType[*oauth2.RetrieveError](err)
		if !answered || refusal.Response.StatusCode >= http.StatusTooManyRequests || refusal.ErrorCode == "invalid_grant" {
			return token, err
		}
	}
	c.AuthStyle = oauth2.AuthStyleInParams
	return c.Token(ctx)
}

var errorCode = regexp.MustCompile(`^[a-z_]{1,40}$`)

// explain leaves out the server's own words, which may repeat what it was sent.
func (l login) explain(err error, refreshToken api.SecretValue) error {
	var blanker Blanker
	blanker.AddText(string(l.clientSecret))
	blanker.AddText(string(refreshToken))
	refusal, answered := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case err == nil:
		return nil
	case !answered:
		return blanker.Error(fmt.Errorf("get a token: %w", err))
	case refusal.ErrorCode == "invalid_grant" && refreshToken != "":
		return fmt.Errorf("its refresh token has expired or been revoked (get a new one, and store it with hutch secret set %s)", l.RefreshToken)
	case refusal.ErrorCode == "invalid_client", refusal.Response.StatusCode == http.StatusUnauthorized:
		return errors.New("the token server does not accept its client_id and client_secret (check both)")
	}
	code := cmp.Or(errorCode.FindString(refusal.ErrorCode), "no error code")
	return blanker.Error(fmt.Errorf("the token server answered %d, with %s (check token_url and scopes)", refusal.Response.StatusCode, code))
}
