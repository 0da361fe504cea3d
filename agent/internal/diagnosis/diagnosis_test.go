package diagnosis_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/diagnosis"
	"github.com/hutch/hutch/agent/internal/journal"
	"github.com/hutch/hutch/agent/internal/node/nodetest"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/broker"
)

// Each credential in these tests has the word hunter in it.
func newSubject(t *testing.T, settings string) (nodetest.Node, diagnosis.Subject) {
	n := nodetest.New(t, settings)
	n.Must(n.Secrets.Set(api.Secret{Name: "TOKEN", Value: "hunter-stored", Hosts: []api.Binding{{Host: "a.test"}}}))
	return n, diagnosis.Subject{Parts: n.Parts, Broker: broker.Options{Password: "hunter-broker"}}
}

func wantShown(t *testing.T, result any, parts ...string) {
	t.Helper()
	encoded, err := json.Marshal(result)
	if err != nil || strings.Contains(string(encoded), "hunter") {
		t.Errorf("a credential is in %s (%v)", encoded, err)
	}
	for _, part := range parts {
		if !strings.Contains(string(encoded), part) {
			t.Errorf("%s is not in %.2000s", part, encoded)
		}
	}
}

func TestAConfigIsReadBackWithoutItsCredentials(t *testing.T) {
	n, s := newSubject(t, `
labels: {note: hunter-stored, command: go north} # hunter-comment
policy: [{read: "https://a.test/hunter-stored/**", secret: TOKEN}]
sources:
  camera: {Command: "ffmpeg -i rtsp://ada:hunter-url@camera.test -"}
  gauge: {command: "PASSWORD=hunter-env read-gauge"}
  light: {command: /usr/bin/light}
secrets: {RENEWED: {command: "echo hunter-inline", hosts: [a.test]}}
power: {meter: {command: "curl -u ada:hunter-flag meter.test"}}
console: {webhooks: [{url: "https://hooks.slack.com/services/hunter-path"}]}
limits: {records: 2000000}
`)
	config, err := s.ReadConfig(false)
	n.Must(err)
	wantShown(t, config, `"labels":{"command":"go north","note":"***"}`, `"read":"https://a.test/***/**","secret":"TOKEN"`, `"ffmpeg ***"`,
		`"/usr/bin/light"`, `"https://hooks.slack.com/***"`, `"limits":{"records":2000000}`)
	if config.Values["retention"] != nil {
		t.Errorf("it has defaults: %v", config.Values["retention"])
	}
	config, err = s.ReadConfig(true)
	n.Must(err)
	wantShown(t, config, `"trial":"5m"`)
	wantShown(t, s.TakeInventory(t.Context()), `"name":"RENEWED","source":"command"`, `"name":"TOKEN"`, `"name":"base"`, `"images":`)
}

func TestABrokenConfigIsExplainedAndNotQuoted(t *testing.T) {
	for _, broken := range []string{"secrets: {A: hunter2}", "limits: {records: hunter2}", "hosts: {a.test: {address: 'ada:hunter2@a'}}", "name: *hunter2"} {
		n, s := newSubject(t, "")
		n.Must(os.WriteFile(n.Home.Config(), []byte("\n"+broken), 0o600))
		config, err := s.ReadConfig(false)
		n.Must(err)
		wantShown(t, config, "hutch.yaml:2: ", `"values":{}`)
		wantShown(t, s.TakeInventory(t.Context()), "hutch.yaml:2: ", `"name":"TOKEN"`, `"name":"base"`)
		findings, err := s.Doctor(t.Context(), func() *api.Link { return nil })
		n.Must(err)
		wantShown(t, findings, "config-broken", "hutch.yaml:2: ")
	}
}

func TestALargeConfigSaysWhatIsLeftOut(t *testing.T) {
	settings := "name: pi\nlabels:\n"
	for i := range 300 {
		settings += fmt.Sprintf("  key%d: %s\n", i, strings.Repeat("x", 1000))
	}
	n, s := newSubject(t, settings)
	config, err := s.ReadConfig(false)
	n.Must(err)
	wantShown(t, config, `"omitted":["labels"]`, `"name":"pi"`)
}

func TestTheJournalIsCutAtItsStartAndHidesWhatIsASecretByNow(t *testing.T) {
	n, s := newSubject(t, "console: {webhooks: [{url: 'https://ntfy.sh/hunter-topic'}]}")
	n.Must(os.Mkdir(n.Home.Path(journal.Folder), 0o700))
	n.Must(os.WriteFile(n.Home.Path(journal.Folder, "current"), []byte("2020-01-02T03:04:05Z long ago\n"), 0o600))
	n.Journal.Add("hunter-stored, hunter-broker and https://ntfy.sh/hunter-topic")
	wantShown(t, s.ReadJournal(0, 0), "long ago", `"text":"***, *** and ***"}]}`)
	wantShown(t, s.ReadJournal(1, 0), `and ***"}],"omitted":1`)
	if recent := s.ReadJournal(0, 24*time.Hour); len(recent.Entries) != 1 || recent.Omitted != 0 {
		t.Errorf("the last day has %+v", recent)
	}
	for i := range 50 {
		n.Journal.Add(string(rune('À'+i)) + strings.Repeat("x", 4000))
	}
	if all := s.ReadJournal(1<<30, 0); len(all.Entries) != 32 || all.Omitted != 20 {
		t.Errorf("it has %d entries, and leaves out %d", len(all.Entries), all.Omitted)
	}
}
