package hub

import (
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/sync/message"
)

func TestTheAPIAnswersOnlyAFreshSignatureOfThatCall(t *testing.T) {
	f := newFleet(t)
	pi, ada, phone := f.join("pi"), newSigner("ada"), newSigner("ada@phone")
	approve := []message.Role{message.RoleApprove}
	must(t, f.Membership.SetRoster(f.roster(2,
		message.Operator{Name: ada.Name, Key: ada.Public(), Roles: approve},
		message.Operator{Name: phone.Name, Key: phone.Public(), Roles: approve, Browser: true})))
	const list, revoke = "GET /v1/nodes", "DELETE /v1/nodes/pi"
	for _, c := range []struct {
		by           message.Signer
		signed, sent string
		life         time.Duration
		status       int
		body         string
	}{
		{ada, list, list, time.Minute, 200, pi.signer.Name},
		{newSigner("ada"), list, list, time.Minute, 401, "ask the admin"},
		{pi.signer, list, list, time.Minute, 401, "ask the admin"},
		{f.admin, list, revoke, time.Minute, 401, "for another call"},
		{ada, list, list, -time.Minute, 401, "your clock"},
		{ada, list, list, time.Hour, 401, "your clock"},
		{phone, list, list, time.Minute, 403, "outside a browser"},
		{ada, revoke, revoke, time.Minute, 403, "the role admin"},
		{ada, "GET /v1/nodes/pj", "GET /v1/nodes/pj", time.Minute, 404, "not found"},
		{ada, "POST /v1/commands", "POST /v1/commands", time.Minute, 400, "unsigned"},
		{f.admin, revoke, revoke, time.Minute, 200, "null"},
	} {
		method, path, _ := strings.Cut(c.sent, " ")
		request, reply := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
		call := message.Message{To: message.Hub, Kind: message.KindCall, Expires: time.Now().Add(c.life).Unix()}
		request.Header.Set("Authorization", "Bearer "+string(f.sign(c.by, call, c.signed, nil)))
		f.API().ServeHTTP(reply, request)
		if reply.Code != c.status || !strings.Contains(reply.Body.String(), c.body) {
			t.Errorf("%s by %s: got %d %s, want %d with %q", c.sent, c.by.Name, reply.Code, reply.Body, c.status, c.body)
		}
	}
}
