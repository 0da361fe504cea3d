package secret

import (
	"regexp"
	"strings"

	"github.com/hutch/hutch/internal/api"
)

// Hidden takes the place of what is kept out of a text. It does not tell how long that was.
const Hidden = "***"

// credentialForms match what is a credential by its form alone. Their first and second groups are kept.
var credentialForms = []*regexp.Regexp{
	regexp.MustCompile(`(?s)()-----BEGIN [A-Z0-9 ]*PRIVATE KEY-----.*?(?:-----END [A-Z0-9 ]*PRIVATE KEY-----|$)`),
	regexp.MustCompile(`()\b(?:AGE-SECRET-KEY-[0-9A-Z-]+|hutch1-[\w-]{32,})`),
	// The user goes with the password, since a token may stand in its place. A password may hold a slash that nobody has escaped.
	regexp.MustCompile(`(://)(?:[^\s/:@]*:[^\s/0-9][^\s]*|[^\s/]+)(@)`),
	regexp.MustCompile(`(?i)([?&;][\w.-]*(?:pass|pwd|secret|token|key|sig|auth|credential)[\w.-]*=)[^\s&"]+`),
}

var blankedRun = regexp.MustCompile(`\*{4,}`)

var (
	configFault = regexp.MustCompile(`hutch\.yaml(?::\d+)?: .*`)
	// quotedValue runs to the last quote, since a value may hold some. A log's line has a backslash before each.
	quotedValue   = regexp.MustCompile(`\\".*\\"|".*"|anchor '.*'`)
	quotesNoValue = regexp.MustCompile(`^[^"]*(?:unknown key \\?"|\\?"key: value)`)
)

// hideQuotedValue is for a fault in hutch.yaml, which may be a password in the wrong place. Its line's number is enough to find it.
func hideQuotedValue(fault string) string {
	if quotesNoValue.MatchString(fault) {
		return fault
	}
	return quotedValue.ReplaceAllStringFunc(fault, func(quoted string) string {
		if strings.HasPrefix(quoted, "anchor") {
			return "anchor " + Hidden
		}
		return Hidden
	})
}

// HideForms hides the private keys, join tokens and credentials in URLs that a text holds, and what it quotes of a broken hutch.yaml.
func HideForms(text string) string {
	if !strings.ContainsAny(text, "-:=") { // every form has one of these
		return text
	}
	for _, form := range credentialForms {
		text = form.ReplaceAllString(text, "${1}"+Hidden+"${2}")
	}
	return configFault.ReplaceAllStringFunc(text, hideQuotedValue)
}

// Hide is for a text that leaves the node: it hides the blanker's secrets, and what HideForms does.
func (b Blanker) Hide(text string) string {
	if blanked := b.String(text); blanked != text {
		text = blankedRun.ReplaceAllString(blanked, Hidden)
	}
	return HideForms(text)
}

// AddText makes the blanker look for a credential that is none of the store's.
func (b *Blanker) AddText(value string) {
	b.Add(&Credential{Secret: api.Secret{Value: api.SecretValue(strings.TrimSpace(value))}})
}
