package postgres

import (
	"encoding/binary"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
)

// The exchange is the example of RFC 7677.
func TestSCRAM(t *testing.T) {
	const nonce = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
	s := &scram{password: "pencil", user: "user", nonce: nonce[:20]}
	proof, err := s.prove("r=" + nonce + ",s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096")
	if err != nil || string(proof) != "c=biws,r="+nonce+",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=" {
		t.Errorf("the proof is %s: %v", proof, err)
	}
	if s.verify("v=") == nil || s.verify("v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=") != nil {
		t.Error("the server's proof is misjudged")
	}
}

func asks(method uint32, data string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, method), data...)
}

func FuzzAServerWithoutTLSOrThePassword(f *testing.F) {
	f.Add(asks(pgproto3.AuthTypeSASLContinue, "r=nonce+,s=AAAA,i=1"), asks(pgproto3.AuthTypeSASLFinal, "v="))
	f.Add(asks(pgproto3.AuthTypeOk, ""), asks(pgproto3.AuthTypeCleartextPassword, ""))
	f.Add(asks(pgproto3.AuthTypeSASLFinal, ""), asks(pgproto3.AuthTypeMD5Password, "salt"))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		for _, begun := range []*scram{nil, {password: "pencil", nonce: "nonce"}} {
			a := authenticator{Server: Server{Password: "pencil"}, scram: begun}
			for _, request := range [][]byte{first, second, asks(pgproto3.AuthTypeOk, "")} {
				answer, _ := a.answer(request)
				if _, sent := answer.(*pgproto3.PasswordMessage); sent || begun != nil && a.isDone {
					t.Errorf("%q got the password, or ended the login", request)
				}
			}
		}
	})
}
