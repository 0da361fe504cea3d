package testpeer

import (
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestGitHandlerWantsItsToken(t *testing.T) {
	skipIfShort(t, "git")
	root := t.TempDir()
	if out, err := exec.Command("git", "init", "--bare", filepath.Join(root, "shop.git")).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for _, c := range []struct {
		repository, authorization string
		want                      int
	}{
		{"shop.git", "", 401},
		{"shop.git", "Bearer other", 401},
		{"shop.git", "Bearer token", 200},
		{"shop.git", "Basic eDp0b2tlbg==", 200},
		{"absent.git", "Bearer token", 404},
	} {
		request := httptest.NewRequest("GET", "https://git.test/"+c.repository+"/info/refs?service=git-receive-pack", nil)
		request.Header.Set("Authorization", c.authorization)
		reply := httptest.NewRecorder()
		GitHandler(root, "token").ServeHTTP(reply, request)
		if reply.Code != c.want {
			t.Errorf("%+v: got %d", c, reply.Code)
		}
	}
}
