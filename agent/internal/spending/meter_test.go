package spending

import (
	"io"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/protocol"
)

func callOf(body string) *protocol.ModelCall {
	header := map[string][]string{"Content-Type": {"application/json"}}
	return protocol.Classify("openai", protocol.Request{Method: "POST", Path: "/v1/chat/completions", Header: header, Body: []byte(body)}).Call
}

func TestAStreamIsMadeToReportItsUsage(t *testing.T) {
	const asks = `"stream_options":{"include_usage":true}`
	long := `"user":"` + strings.Repeat("a", 9000) + `",`
	for body, want := range map[string]string{
		"\n {" + `"stream":true}`:                                              "\n {" + asks + `,"stream":true}`,
		`{"stream_options": null,"stream":true}`:                               `{` + asks + `,"stream":true}`,
		`{` + long + `"stream":true,"stream_options":{"include_usage":false}}`: `{` + long + `"stream":true,` + asks + `}`,
		`{"x":{"include_usage":true},"stream":true,"stream_options":{} }`:      `{"x":{"include_usage":true},"stream":true,` + asks + ` }`,
	} {
		got, err := io.ReadAll(Edited(strings.NewReader(body), *callOf(body).AskForUsage))
		if string(got) != want || err != nil || callOf(want).AskForUsage != nil {
			t.Errorf("%.80s became %.80s, %v", body, got, err)
		}
	}
}

func TestTheEstimateHeedsOnlyWhatTheProviderDoes(t *testing.T) {
	for body, want := range map[string]int64{
		`{"max_tokens":10,"n":3}`: 30, `{"Max_Tokens":1}`: assumedOutput, `{"x":{"max_tokens":1}}`: assumedOutput, `{"max_tokens":1e15}`: 1 << 18,
	} {
		if got := AtMost(callOf(body)).Output; got != want {
			t.Errorf("%s: got %d, want %d", body, got, want)
		}
	}
	if got := AtMost(callOf(`{"previous_response_id":"r"}`)).Input; got < assumedStoredInput {
		t.Errorf("stored input counts as %d", got)
	}
}
