package guest

import (
	"bytes"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/hutch/hutch/vm/internal/truststore"
)

// javaStore is for a Java that the image does not have in a usual place.
const javaStore = "/etc/hutch/cacerts"

// imageJavaStores are those that the image had at the boot.
var imageJavaStores = sync.OnceValue(func() []string {
	const store, olderStore = "lib/security/*cacerts", "jre/lib/security/*cacerts"
	var patterns []string
	for _, home := range []string{"/usr/lib*/jvm/*", "/usr/java/*", "/root/.sdkman/candidates/java/*"} {
		patterns = append(patterns, home+"/"+store, home+"/"+olderStore)
	}
	return findFiles(patterns, inPrefixes([]string{store, olderStore, "lib/jvm/" + store}))
})

func installForJava(ca []byte) error {
	for _, path := range imageJavaStores() {
		if old := readStore(path); !isLocked(old) {
			_ = writeStore(path, addToKeystore(old, ca)) // an image with something unusual there must still boot
		}
	}
	return replaceFile(javaStore, addToKeystore(nil, ca))
}

// withJavaOptions names our store for a Java that the task installs. Java prints the variable at each start, so an image that has
// its own Java goes without.
func withJavaOptions(env []string) []string {
	const name = "JAVA_TOOL_OPTIONS"
	if len(imageJavaStores()) > 0 {
		return env
	}
	// Of two options with one name the later counts, so the task's own come last.
	return setVariable(env, strings.TrimSpace(name+"=-Djavax.net.ssl.trustStore="+javaStore+" "+variable(env, name)))
}

// addToKeystore returns a JKS file that trusts the CA and what the old store did. If there is none, the system's CAs stand in.
func addToKeystore(old, ca []byte) []byte {
	count, entries, isJKS := truststore.OpenJKS(old)
	if !isJKS {
		roots := certificatesIn(old)
		if len(roots) == 0 {
			roots = decodeBundle(readStore(systemBundle))
		}
		for _, root := range roots {
			count++
			entries = append(entries, jksEntry(fmt.Sprint("root-", count), root)...)
		}
	}
	// A committed image has an older entry of this name, which the later one replaces.
	return truststore.SealJKS(count+1, append(entries, jksEntry("hutch-guest", ca)...))
}

// isLocked reports whether a store is encrypted or has a password of its own. To write that again would lose its CAs, or its password.
func isLocked(store []byte) bool {
	if bytes.HasPrefix(store, []byte(truststore.JKSHeader)) {
		_, _, opens := truststore.OpenJKS(store)
		return !opens
	}
	return len(store) > 0 && len(certificatesIn(store)) == 0
}

func jksEntry(alias string, certificate []byte) []byte {
	const trustedCertificate, date = 2, 0
	text := func(s string) []byte { return append(binary.BigEndian.AppendUint16(nil, uint16(len(s))), s...) }
	return slices.Concat(binary.BigEndian.AppendUint32(nil, trustedCertificate), text(alias), binary.BigEndian.AppendUint64(nil, date),
		text("X.509"), binary.BigEndian.AppendUint32(nil, uint32(len(certificate))), certificate)
}

// certificatesIn finds the certificates in a file that holds them unencrypted, as the PKCS #12 store of Java 18 and later does.
func certificatesIn(file []byte) (found [][]byte) {
	const sequence = "\x30\x82" // with a length of two bytes, as both a certificate and its first field have
	for len(file) > 6 {
		size := 4 + int(binary.BigEndian.Uint16(file[2:]))
		if string(file[:2]) == sequence && string(file[4:6]) == sequence && size <= len(file) {
			if _, err := x509.ParseCertificate(file[:size]); err == nil {
				found, file = append(found, file[:size]), file[size:]
				continue
			}
		}
		file = file[1:]
	}
	return found
}

func decodeBundle(bundle []byte) (certificates [][]byte) {
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, block.Bytes)
		}
	}
	return certificates
}
