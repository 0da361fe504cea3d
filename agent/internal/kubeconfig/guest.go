// Package kubeconfig writes the kubeconfig that a task gets, and reads the owner's.
package kubeconfig

import (
	"encoding/json"
	"slices"
	"strings"
)

// Guest returns a kubeconfig with a context for each origin, such as
// https://k8s.lan, named after its host. The first is current. The gate sets
// the real credential; the dummy token keeps kubectl from asking for a password.
func Guest(origins []string, caFile string) []byte {
	type fields = map[string]any
	const user = "hutch"
	clusters, contexts := []fields{}, []fields{}
	current := ""
	for i, origin := range origins {
		if slices.Contains(origins[:i], origin) {
			continue
		}
		name := strings.TrimPrefix(origin, "https://")
		clusters = append(clusters, fields{"name": name, "cluster": fields{"server": origin, "certificate-authority": caFile}})
		contexts = append(contexts, fields{"name": name, "context": fields{"cluster": name, "user": user}})
		if i == 0 {
			current = name
		}
	}
	// JSON is YAML to every client, and plain data always encodes.
	config, _ := json.MarshalIndent(fields{
		"apiVersion":      "v1",
		"kind":            "Config",
		"current-context": current,
		"clusters":        clusters,
		"contexts":        contexts,
		"users":           []fields{{"name": user, "user": fields{"token": "kept-on-the-host"}}},
	}, "", "  ")
	return append(config, '\n')
}
