package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
)

const postTimeout = 15 * time.Second

// content is a Notice, a digest or an event. The format json sends the value itself.
type content interface {
	words() (title, message string)
	link() (target, label string)
}

var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func encode(n content, format string) (http.Header, []byte) {
	title, message := n.words()
	target, label := n.link()
	var body any = n
	switch format {
	case "ntfy":
		return http.Header{
			"Content-Type": {"text/plain; charset=utf-8"}, "Title": {mime.BEncoding.Encode("utf-8", title)}, "Click": {target},
		}, []byte(message)
	case "slack":
		type object = map[string]any
		section := func(words object) object { return object{"type": "section", "text": words} }
		link := "<" + slackEscapes.Replace(target) + "|" + label + ">"
		body = object{"text": slackEscapes.Replace(title+". "+message) + " " + link, "unfurl_links": false, "blocks": []object{
			section(object{"type": "plain_text", "text": slackEscapes.Replace(title + ". " + message), "emoji": false}),
			section(object{"type": "mrkdwn", "text": link}),
		}}
	}
	encoded, _ := json.Marshal(body)
	return http.Header{"Content-Type": {"application/json"}}, encoded
}

// post follows no redirect, and its errors leave out the URL.
func post(ctx context.Context, hook config.Webhook, n content) error {
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	header, body := encode(n, hook.Format)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL, bytes.NewReader(body))
	if err != nil {
		return errors.New("its url is not valid")
	}
	request.Header = header
	if hook.TokenFile != "" {
		token, err := os.ReadFile(hook.TokenFile)
		if err != nil {
			return err
		}
		header.Set("Authorization", "Bearer "+string(api.CleanSecret(token)))
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}
	if hook.CA != "" {
		roots := x509.NewCertPool()
		if pem, err := os.ReadFile(hook.CA); err != nil || !roots.AppendCertsFromPEM([]byte(api.CleanSecret(pem))) {
			return errors.Join(fmt.Errorf("no PEM certificate in %s", hook.CA), err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	}
	client := &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	reply, err := client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	} else if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d", reply.StatusCode)
	}
	return nil
}
