package guest

import (
	"bytes"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hutch/hutch/vm/channel"
	"github.com/hutch/hutch/vm/internal/truststore"
)

const systemBundle = "/etc/ssl/certs/ca-certificates.crt"

// systemBundles are where distributions keep their PEM bundles, and where programs read them when no variable names one.
var systemBundles = []string{
	"/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/certs/ca-bundle.crt", "/var/lib/ca-certificates/ca-bundle.pem",
	"/etc/pki/tls/cert.pem", "/etc/pki/tls/cacert.pem", "/etc/pki/tls/certs/ca-bundle*.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
}

// anchorFolders are the sources of Red Hat's, SUSE's and Arch's bundles. GnuTLS and NSS read them there directly.
var anchorFolders = []string{"/etc/pki/ca-trust/source/anchors", "/etc/pki/trust/anchors", "/etc/ca-certificates/trust-source/anchors"}

// prefixes are the usual places of a runtime or a virtual environment. To search the whole image would slow the boot.
var prefixes = []string{
	"/usr", "/usr/local", "/usr/local/*", "/opt/*", "/opt/*/*", "/opt/*/envs/*", "/*venv", "/app/*venv",
	"/root/*", "/home/*/*", "/root/.pyenv/versions/*",
}

// bundlesInPrefix are conda's, certifi's and the copy of that in pip.
var bundlesInPrefix = []string{"ssl/cacert.pem", "lib*/python3*/*-packages/certifi/cacert.pem", "lib*/python3*/*-packages/pip/_vendor/certifi/cacert.pem"}

// installCA adds the CA to the image's trust stores.
func installCA(ca []byte) error {
	const opensslDefault = "/usr/lib/ssl/cert.pem"
	block, _ := pem.Decode(ca)
	err := errors.Join(replaceFile(channel.CAFile, ca), addToBundle(systemBundle, ca), writeNSSDatabase(block.Bytes),
		replaceLink(opensslDefault, systemBundle), replaceLink("/etc/ssl/certs/"+authorityHash+".0", channel.CAFile),
		// This keeps the CA trusted if the task runs update-ca-certificates.
		replaceFile("/usr/local/share/ca-certificates/hutch-guest.crt", ca))
	if err != nil {
		return err
	}
	// The rest may fail, since an image that has something unusual in one of these places must still boot.
	for _, bundle := range findFiles(systemBundles, inPrefixes(bundlesInPrefix)) {
		_ = addToBundle(bundle, ca)
	}
	for _, folder := range findFiles(anchorFolders) {
		_ = replaceFile(folder+"/hutch-guest.crt", ca)
	}
	installForBrowsers(block.Bytes)
	return installForJava(block.Bytes)
}

func inPrefixes(patterns []string) (joined []string) {
	for _, prefix := range findFiles(prefixes) {
		for _, pattern := range patterns {
			joined = append(joined, prefix+"/"+pattern)
		}
	}
	return joined
}

// findFiles returns each file that the patterns match once, however many links lead to it.
func findFiles(patterns ...[]string) (files []string) {
	for _, pattern := range slices.Concat(patterns...) {
		found, _ := filepath.Glob(pattern)
		for _, file := range found {
			files = append(files, followLinks(file))
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}

// followLinks returns the path itself if it leads nowhere.
func followLinks(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// readStore returns nothing for what is too large to be a trust store, or is no plain file, which could block.
func readStore(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > truststore.MaxSize {
		return nil
	}
	content, _ := os.ReadFile(path)
	return content
}

// writeStore keeps a store's owner and mode, and the links to it. Anything else at path is replaced.
func writeStore(path string, content []byte) error {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		return os.WriteFile(path, content, 0)
	}
	return replaceFile(path, content)
}

// addToBundle adds the CA to a PEM bundle, in place of the older one that an image committed from a task has.
func addToBundle(path string, ca []byte) error {
	bundle := readStore(path)
	if bytes.Contains(bundle, ca) {
		return nil
	}
	before, older, _ := bytes.Cut(bundle, []byte(truststore.CALabel))
	_, after := pem.Decode(older)
	return writeStore(path, slices.Concat(before, after, []byte(truststore.CALabel), ca))
}

// bundleVariables point the programs that bring their own trust store at a PEM bundle.
var bundleVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "AWS_CA_BUNDLE", "DENO_CERT", "CARGO_HTTP_CAINFO",
	"NIX_SSL_CERT_FILE", "HTTPLIB2_CA_CERTS", "PERL_LWP_SSL_CA_FILE", "HEX_CACERTS_PATH", "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
}

const nodeVariable = "NODE_EXTRA_CA_CERTS"

func trustVariables(publicRoots bool) []string {
	bundle := channel.CAFile
	if publicRoots {
		bundle = systemBundle
	}
	env := []string{nodeVariable + "=" + channel.CAFile, "PLAYWRIGHT_FIREFOX_POLICIES_JSON=" + firefoxPolicies}
	for _, name := range bundleVariables {
		env = append(env, name+"="+bundle)
	}
	return env
}

// trustOwnBundles adds the CA to the bundles that an image or a task names in place of ours.
func trustOwnBundles(env []string) {
	for _, entry := range env {
		name, path, _ := strings.Cut(entry, "=")
		namesBundle := name == nodeVariable || slices.Contains(bundleVariables, name)
		if !namesBundle || path == channel.CAFile || path == systemBundle || !filepath.IsAbs(path) {
			continue
		}
		if ca := readStore(channel.CAFile); ca != nil && !belongsToTask(path) && bytes.Contains(readStore(path), []byte("CERTIFICATE-----")) {
			_ = addToBundle(path, ca)
		}
	}
}

// belongsToTask is true for what goes back to the task's owner, who must find no change there that the task did not make.
func belongsToTask(path string) bool {
	path = followLinks(filepath.Clean(path)) + "/"
	return slices.ContainsFunc([]string{channel.TaskDir, channel.OutDir, "/state"}, func(dir string) bool { return strings.HasPrefix(path, dir+"/") })
}
