package secret

import (
	"errors"
	"flag"
	"io"
	"net/url"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/hutch/hutch/internal/api"
)

func TestMain(m *testing.M) {
	check(errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "2000"), flag.Set("rapid.nofailfile", "true")))
	os.Exit(m.Run())
}

func blankerOf(values ...string) (b Blanker) {
	for _, value := range values {
		b.Add(&Credential{Secret: api.Secret{Value: api.SecretValue(value)}})
	}
	return b
}

func TestBlankingDoesNotDependOnChunks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Few letters make for near misses and overlaps.
		values := rapid.SliceOfN(rapid.StringMatching(`[ab]{1,6}`), 1, 3).Draw(t, "secrets")
		chunks := rapid.SliceOf(rapid.StringMatching(`[abc]{0,7}`)).Draw(t, "chunks")
		whole := strings.Join(chunks, "")
		want := []byte(whole)
		for _, value := range values {
			for i := range whole {
				if strings.HasPrefix(whole[i:], value) {
					copy(want[i:], strings.Repeat("*", len(value)))
				}
			}
		}
		for _, slack := range []int{0, 3} {
			var readers []io.Reader
			for _, chunk := range chunks {
				readers = append(readers, strings.NewReader(chunk))
			}
			wrap := rapid.SampledFrom([]func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader}).Draw(t, "reader")
			got := must(io.ReadAll(wrap(blankerOf(values...).Reader(io.MultiReader(readers...), slack))))
			if len(got) != len(want) || slack == 0 && string(got) != string(want) {
				t.Fatalf("got %s, want %s", got, want)
			}
			for _, value := range values {
				if strings.Contains(string(got), value) {
					t.Fatalf("%s is left in %s", value, got)
				}
			}
		}
		if got := blankerOf(values...).String(whole); got != string(want) {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}

func TestOnlyWhatMayBeASecretIsHeldBack(t *testing.T) {
	for _, row := range []struct {
		sent  string
		slack int
		want  string
	}{{"event\n", 0, "event\n"}, {"a secre", 0, "a "}, {"a sec", 3, "a sec"}, {"a secr", 3, "a "}} {
		cut := errors.New("cut")
		got, err := io.ReadAll(blankerOf("secret").Reader(io.MultiReader(strings.NewReader(row.sent), iotest.ErrReader(cut)), row.slack))
		if string(got) != row.want || !errors.Is(err, cut) {
			t.Errorf("%q: got %q, %v", row.sent, got, err)
		}
	}
}

func TestQuotedSpellingsAreBlanked(t *testing.T) {
	const value = `k/e"y&1`
	credential := &Credential{api.Secret{Value: value}, api.Binding{Basic: "ada"}}
	var b Blanker
	b.Add(credential)
	for _, spelling := range []string{value, `k/e\"y\u00261`, `k/e\"y&1`, `k\/e\"y&1`, url.QueryEscape(value), credential.basic()} {
		if got := b.Error(errors.New(spelling)).Error(); strings.Trim(got, "*=") != "" {
			t.Errorf("%s became %s", spelling, got)
		}
	}
	if !blankerOf("token").Contains("X-Token") {
		t.Error("a header's name can carry the secret")
	}
}
