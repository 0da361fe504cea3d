// Package grant decides whether a request is denied, a read or a write. It does no I/O.
package grant

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hutch/hutch/internal/protocol"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/internal/yamlfile"
)

// Rule is one line of a task's grants or of a node's policy. Exactly one of the first eight
// fields is set.
type Rule struct {
	Read      string `json:"read,omitempty"`
	Write     string `json:"write,omitempty"`
	Deny      string `json:"deny,omitempty"`
	TCP       string `json:"tcp,omitempty"`
	WebSocket string `json:"websocket,omitempty"`
	Infer     string `json:"infer,omitempty"`
	Source    string `json:"source,omitempty"`
	Image     string `json:"image,omitempty"` // one that the task may give a child

	Secret    string   `json:"secret,omitempty"`
	API       string   `json:"api,omitempty"`
	Approvers *int     `json:"approvers,omitempty"`
	Branches  []string `json:"branches,omitempty"`
	Tools     []string `json:"tools,omitempty"`
	Actions   []string `json:"actions,omitempty"`
	Models    []string `json:"models,omitempty"`
	Tokens    string   `json:"tokens,omitempty" yamlfile:"nonzero"` // such as "200k" or "1M/d"
	DryRun    *DryRun  `json:"dry_run,omitempty"`                   // in a policy only
	Auto      *Auto    `json:"auto,omitempty" yamlfile:"nonzero"`   // in a policy only
	Rate      string   `json:"rate,omitempty"`                      // such as "10/m"

	Expire    units.Duration `json:"expire,omitempty" yamlfile:"nonzero"`
	Supersede string         `json:"supersede,omitempty"`
}

// DryRun says how to ask an API to try a write without doing it.
type DryRun struct {
	Query  string `json:"query,omitempty"`  // such as "dry_run=true"
	Header string `json:"header,omitempty"` // such as "X-Dry-Run: true"
	// Rollback is for a database: the write is run, and rolled back.
	Rollback bool `json:"rollback,omitempty"`
}

// kind is the key that starts a line.
type kind string

const (
	kindRead      kind = "read"
	kindWrite     kind = "write"
	kindDeny      kind = "deny"
	kindTCP       kind = "tcp"
	kindWebSocket kind = "websocket"
	kindInfer     kind = "infer"
	kindSource    kind = "source"
	kindImage     kind = "image"
)

const (
	apiKubernetes = "kubernetes"
	apiGit        = "git"
	apiMCP        = "mcp"

	maxApprovers = 100
	maxGlobs     = 1000
	maxGlob      = 256
)

// head returns the rule's first key and its value, and how many such keys it has.
func (r Rule) head() (k kind, value string, count int) {
	kinds := []kind{kindDeny, kindRead, kindWrite, kindTCP, kindWebSocket, kindInfer, kindSource, kindImage}
	for i, candidate := range []string{r.Deny, r.Read, r.Write, r.TCP, r.WebSocket, r.Infer, r.Source, r.Image} {
		if candidate == "" {
			continue
		}
		count++
		if count == 1 {
			k, value = kinds[i], strings.Join(strings.Fields(candidate), " ")
		}
	}
	return k, value, count
}

// Validate says what is wrong with the rule, and how to put it right.
func (r Rule) Validate() error {
	_, err := compile(r)
	return err
}

// ValidateForTask is Validate, and also refuses what only a policy may say.
func (r Rule) ValidateForTask() error {
	if r.DryRun != nil {
		return yamlfile.At(errors.New("dry_run sends a request before approval, so only the node may declare it (move it to policy in hutch.yaml)"), "dry_run")
	}
	if r.Auto != nil {
		return yamlfile.At(errAutoInTask, "auto")
	}
	if err := r.Validate(); err != nil {
		return err
	}
	if r.WaivesApproval() {
		return yamlfile.At(errWaiverInTask, "approvers")
	}
	return nil
}

var errWaiverInTask = errors.New("approvers: 0 sends without asking, so only the node may say it " +
	"(remove it here, and put the line with approvers: 0 under policy or preapproved in hutch.yaml)")

// WaivesApproval reports whether the rule says approvers: 0, which has no effect outside a policy.
func (r Rule) WaivesApproval() bool { return r.Approvers != nil && *r.Approvers == 0 }

// checkOptions checks the keys that follow the first.
func (r Rule) checkOptions(k kind, scheme string) error {
	if r.API != "" && !slices.Contains(protocol.Known, strings.ToLower(r.API)) {
		return yamlfile.At(fmt.Errorf("unknown api %q (%s)", clip(r.API), apiHint(r.API)), "api")
	}
	api, asks := strings.ToLower(r.API), k == kindWrite || k == kindTCP || k == kindWebSocket
	web := scheme != MQTT && !k.named()
	takesSecret := web && k != kindDeny && k != kindTCP
	hasTools := api == apiMCP || protocol.IsProvider(api)
	for _, option := range []struct {
		key       string
		set, fits bool
		home      string
		err       error
	}{
		{"secret", r.Secret != "", takesSecret, "a read, write or websocket line; a broker's is under brokers in hutch.yaml", CheckSecretName(r.Secret)},
		{"api", api != "", web && scheme != Postgres && k != kindTCP && k != kindWebSocket, "a read, write or deny line for HTTP", nil},
		{"approvers", r.Approvers != nil, asks, "a write, tcp or websocket line", checkApprovers(r.Approvers)},
		{"branches", r.Branches != nil, api == apiGit && k != kindRead, "a write or deny line with api: git", checkGlobs("branches", r.Branches)},
		{"tools", r.Tools != nil, hasTools, "a line with api: mcp, anthropic or openai", checkGlobs("tools", r.Tools)},
		{"actions", r.Actions != nil, api == AWS, "a line with api: aws", checkActions(r.Actions)},
		{"models", r.Models != nil, protocol.IsProvider(api), "a line with api: anthropic or openai", checkGlobs("models", r.Models)},
		{"tokens", r.Tokens != "", protocol.IsProvider(api) && k != kindDeny, "a read or write line with api: anthropic or openai", nil},
		{"dry_run", r.DryRun != nil, web && k == kindWrite && api == "", "a write line without api, for HTTP or a database", r.DryRun.check(scheme)},
		{"auto", r.Auto != nil, k == kindWrite, "a write line", r.Auto.check(r)},
		{"rate", r.Rate != "", k != kindDeny && !k.named(), "a line that allows requests", nil},
		{"expire", r.Expire != 0, asks, "a write, tcp or websocket line", checkExpire(r.Expire)},
		{"supersede", r.Supersede != "", k == kindWrite, "a write line", checkSupersede(r.Supersede)},
	} {
		if option.set && !option.fits {
			return yamlfile.At(fmt.Errorf("%s means nothing on this line (it belongs on %s)", option.key, option.home), option.key)
		}
		if option.set && option.err != nil {
			return yamlfile.At(option.err, option.key)
		}
	}
	return nil
}

func apiHint(api string) string {
	if strings.EqualFold(api, "k8s") {
		api = apiKubernetes
	}
	return text.Hint(api, protocol.Known)
}

var secretName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// CheckSecretName refuses a name that cannot be an environment variable. The error does not
// repeat the name, which may be a value pasted by mistake.
func CheckSecretName(name string) error {
	if len(name) > 128 || !secretName.MatchString(name) {
		return errors.New("a secret is given by its name, in letters, digits and _ (such as GITHUB_TOKEN, with no $; store its value with hutch secret set)")
	}
	return nil
}

func checkApprovers(count *int) error {
	if count != nil && (*count < 0 || *count > maxApprovers) {
		return fmt.Errorf("approvers is %d (use 0 to %d)", *count, maxApprovers)
	}
	return nil
}

func checkGlobs(key string, globs []string) error {
	if len(globs) == 0 || len(globs) > maxGlobs {
		return fmt.Errorf("%s has %d patterns (list 1 to %d, or remove the key to mean all)", key, len(globs), maxGlobs)
	}
	for i, glob := range globs {
		if glob == "" || len(glob) > maxGlob || strings.ContainsAny(glob, " ,?[") || text.Line(glob) != glob {
			return yamlfile.At(fmt.Errorf("%q is not a pattern for %s (use names and *, and write several as [a, b])", clip(glob), key), i)
		}
	}
	return nil
}

func (d *DryRun) check(scheme string) error {
	if d == nil || scheme == Postgres && *d == (DryRun{Rollback: true}) {
		return nil
	}
	if scheme == Postgres {
		return errors.New("a database's dry run is a run that is rolled back (write dry_run: {rollback: true}, or remove the key)")
	}
	if (d.Query == "") == (d.Header == "") || d.Rollback {
		return errors.New(`dry_run takes one of query and header (such as {query: dry_run=true} or {header: "X-Dry-Run: true"})`)
	}
	if d.Query != "" && (d.Query != escapeQuery(d.Query) || strings.ContainsAny(d.Query, "?&;") || d.Query[0] == '=') {
		return fmt.Errorf("dry_run query %q is not one parameter (write it like dry_run=true)", clip(d.Query))
	}
	if name, value, _ := strings.Cut(d.Header, ":"); d.Header != "" && (!isToken(name) || strings.TrimSpace(value) == "" || !isHeaderValue(value)) {
		return fmt.Errorf(`dry_run header %q is not a header (write it like "X-Dry-Run: true")`, clip(d.Header))
	}
	return nil
}

// String is the rule's first key and value, such as "write: POST https://a.test/x".
func (r Rule) String() string {
	k, value, _ := r.head()
	return string(k) + ": " + value
}

// YAML is the whole rule as a list item, with no final line feed.
func (r Rule) YAML() string {
	k, value, _ := r.head()
	lines := []string{"- " + string(k) + ": " + yamlScalar(value)}
	for _, option := range [][2]string{{"api", r.API}, {"secret", r.Secret}, {"rate", r.Rate}, {"tokens", r.Tokens}, {"supersede", r.Supersede}} {
		if option[1] != "" {
			lines = append(lines, option[0]+": "+yamlScalar(option[1]))
		}
	}
	if r.Expire != 0 {
		lines = append(lines, "expire: "+r.Expire.String())
	}
	add := func(key string, set bool, value any) {
		if flow, err := json.Marshal(value); set && err == nil {
			lines = append(lines, key+": "+string(flow))
		}
	}
	add("approvers", r.Approvers != nil, r.Approvers)
	add("branches", r.Branches != nil, r.Branches)
	add("tools", r.Tools != nil, r.Tools)
	add("actions", r.Actions != nil, r.Actions)
	add("models", r.Models != nil, r.Models)
	add("dry_run", r.DryRun != nil, r.DryRun)
	add("auto", r.Auto != nil, r.Auto)
	return strings.Join(lines, "\n  ")
}

var plainScalar = regexp.MustCompile(`^\w([!-~]| [^#])*$`)

func yamlScalar(s string) string {
	if plainScalar.MatchString(s) && !strings.Contains(s+" ", ": ") && !strings.EqualFold(s, "null") {
		return s
	}
	return strconv.Quote(s)
}

// target is the zero value for a rule whose first key is not valid, or names no host.
func (r Rule) target() target {
	k, value, _ := r.head()
	t, err := parseTarget(k, value)
	if err != nil || t.scheme == MQTT || k.named() {
		return target{}
	}
	return t
}

// Host is the rule's name, address or host pattern, without port or brackets.
func (r Rule) Host() string { return r.target().host }

// Origin is scheme://host[:port], spelt as Request.Origin spells it: wss is https.
func (r Rule) Origin() string {
	t := r.target()
	if t.host == "" {
		return ""
	}
	return t.scheme + "://" + authority(t.scheme, t.host, t.port)
}

// Allows reports whether the rule is anything but a deny.
func (r Rule) Allows() bool { return r.Deny == "" }

func clip(s string) string { return text.Clip(s, 120) }
