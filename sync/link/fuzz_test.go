package link

import (
	"crypto/ed25519"
	"testing"

	"github.com/hutch/hutch/sync/message"
)

func FuzzParseToken(f *testing.F) {
	f.Add(Token{Admin: make(message.Key, ed25519.PublicKeySize), Invite: "a.b.c", Seed: make([]byte, ed25519.SeedSize)}.Text())
	f.Fuzz(func(t *testing.T, word string) {
		token, err := ParseToken(word)
		if err != nil {
			return
		}
		if _, err := token.Enrol("", "", nil); err == nil {
			t.Fatal("an invite that nobody signed was taken")
		}
		if again, err := ParseToken(token.Text()); len(token.Admin) > 0 && (err != nil || again.Text() != token.Text()) {
			t.Fatalf("%+v reads back as %+v, %v", token, again, err)
		}
	})
}
