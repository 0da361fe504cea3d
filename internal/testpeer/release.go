package testpeer

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"maps"
	"slices"
	"strings"
)

// Release returns a tarball that is laid out as those of make release are, with stand-ins for its programs.
// files adds to them or replaces them, and "" removes one. In a path, LIB stands for lib/hutch/ARCH.
func Release(version, arch string, files map[string]string) []byte {
	all := map[string]string{
		"bin/hutch": "#!/bin/sh\n", "LIB/hutch-guest": "guest", "LIB/hutch-hub": "hub", "LIB/kernel": "kernel", "LIB/version": version + "\n",
		"share/doc/hutch/README.md": "manual",
	}
	maps.Copy(all, files)
	var tarball bytes.Buffer
	deflated := gzip.NewWriter(&tarball)
	entries := tar.NewWriter(deflated)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if all[path] == "" {
			continue
		}
		name := "hutch-" + version + "-linux-" + arch + "/" + strings.Replace(path, "LIB", "lib/hutch/"+arch, 1)
		_ = entries.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(all[path]))}) // writes to memory do not fail
		_, _ = entries.Write([]byte(all[path]))
	}
	_, _ = entries.Close(), deflated.Close()
	return tarball.Bytes()
}
