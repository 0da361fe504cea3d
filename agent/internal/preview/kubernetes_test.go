package preview

import "testing"

func TestKubernetesOnlyReadsFromOtherServers(t *testing.T) {
	server, rec := recordingServer(t, 200, `{"ok":true}`)
	for _, path := range []string{"/api/v1/namespaces/a/configmaps", "/apis/apps/v1/deployments", "/apis/x.test/v1/things", "/orders", "/k8s/c1/api/v1/nodes"} {
		p, err := Kubernetes(t.Context(), server.Client().Do, newWrite(t, "POST", server.URL+path, "the body"))
		must(t, err)
		expect(t, p, "No dry run was sent", "the body")
	}
	for _, sent := range rec.take() {
		if sent.Method != "GET" {
			t.Errorf("sent %s %s", sent.Method, sent.URL)
		}
	}
}

func TestKubernetesFailsWhenTheServerDoes(t *testing.T) {
	for _, status := range []int{429, 500, 503} {
		server, _ := recordingServer(t, status, "")
		for _, method := range []string{"PATCH", "DELETE"} {
			if _, err := Kubernetes(t.Context(), server.Client().Do, newWrite(t, method, server.URL+"/api/v1/nodes/a", "{}")); err == nil {
				t.Errorf("%s answered with %d gave no error", method, status)
			}
		}
	}
}
