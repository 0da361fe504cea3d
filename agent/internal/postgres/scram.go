package postgres

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"regexp"
	"strconv"
	"strings"
)

const (
	scramMechanism = "SCRAM-SHA-256"
	noBinding      = "n,,"
	// maxRounds bounds the work that a server can ask of a board. The default is 4,096.
	maxRounds = 1 << 20
)

// scram is the client's side of RFC 7677.
type scram struct {
	password, nonce string
	user            string // empty for PostgreSQL, which takes it from the startup message
	serverProof     string
	isVerified      bool
}

func newSCRAM(password string) *scram { return &scram{password: password, nonce: rand.Text()} }

func (s *scram) bareFirst() string { return "n=" + s.user + ",r=" + s.nonce }

func (s *scram) first() []byte { return []byte(noBinding + s.bareFirst()) }

var serverFirst = regexp.MustCompile(`^r=([^,]+),s=([^,]+),i=(\d{1,9})(,|$)`)

var errSCRAM = errors.New("the server does not follow SCRAM, or does not know the password")

func (s *scram) prove(challenge string) ([]byte, error) {
	parts := serverFirst.FindStringSubmatch(challenge)
	if parts == nil || !strings.HasPrefix(parts[1], s.nonce) {
		return nil, errSCRAM
	}
	salt, err := base64.StdEncoding.DecodeString(parts[2])
	rounds, _ := strconv.Atoi(parts[3])
	if err != nil || rounds < 1 || rounds > maxRounds {
		return nil, errSCRAM
	}
	salted, err := pbkdf2.Key(sha256.New, s.password, salt, rounds, sha256.Size)
	if err != nil {
		return nil, err
	}
	encode := base64.StdEncoding.EncodeToString
	final := "c=" + encode([]byte(noBinding)) + ",r=" + parts[1]
	signed := s.bareFirst() + "," + challenge + "," + final
	proof := mac(salted, "Client Key")
	storedKey := sha256.Sum256(proof)
	subtle.XORBytes(proof, proof, mac(storedKey[:], signed))
	s.serverProof = "v=" + encode(mac(mac(salted, "Server Key"), signed))
	return []byte(final + ",p=" + encode(proof)), nil
}

func (s *scram) verify(final string) error {
	proof, _, _ := strings.Cut(final, ",")
	s.isVerified = s.serverProof != "" && hmac.Equal([]byte(proof), []byte(s.serverProof))
	if !s.isVerified {
		return errSCRAM
	}
	return nil
}

func mac(key []byte, message string) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(message))
	return h.Sum(nil)
}
