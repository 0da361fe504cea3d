package guest

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hutch/hutch/vm/internal/truststore"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testAuthority(t *testing.T) *certificateAuthority {
	t.Helper()
	ca, err := newAuthority()
	must(t, err)
	return ca
}

func TestABundleLosesOnlyTheCAOfAnEarlierVM(t *testing.T) {
	public, earlier, company, current := testAuthority(t), testAuthority(t), testAuthority(t), testAuthority(t)
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/bundle", public.pem, 0o600))
	must(t, os.Symlink("bundle", dir+"/link"))
	must(t, addToBundle(dir+"/link", earlier.pem))
	must(t, os.WriteFile(dir+"/bundle", append(readStore(dir+"/bundle"), company.pem...), 0))
	must(t, addToBundle(dir+"/link", current.pem))

	want := [][]byte{public.certificate.Raw, company.certificate.Raw, current.certificate.Raw}
	if got := readStore(dir + "/bundle"); !slices.EqualFunc(decodeBundle(got), want, bytes.Equal) {
		t.Errorf("the bundle is:\n%s", got)
	}
	if info, err := os.Stat(dir + "/link"); err != nil || info.Mode() != 0o600 {
		t.Errorf("the bundle did not keep its mode: %v, %v", info, err)
	}
}

func TestAKeystoreKeepsItsCertificates(t *testing.T) {
	public, earlier, current := testAuthority(t).certificate.Raw, testAuthority(t).certificate.Raw, testAuthority(t).certificate.Raw
	unencrypted := slices.Concat([]byte("\x30\x82\x00\x04\x30\x82 no certificate"), public, []byte("\x30\x82\xff\xff\x30\x82 cut off"))
	store := addToKeystore(addToKeystore(unencrypted, earlier), current)
	countsThree := bytes.HasPrefix(store, []byte(truststore.JKSHeader+"\x00\x00\x00\x03"))
	if !countsThree || !slices.EqualFunc(certificatesIn(store), [][]byte{public, earlier, current}, bytes.Equal) {
		t.Errorf("the store is %q", store)
	}
	otherPassword := append(slices.Clone(store[:len(store)-1]), ^store[len(store)-1])
	if isLocked(nil) || isLocked(store) || isLocked(unencrypted) || !isLocked(otherPassword) || !isLocked([]byte("\x30\x82 encrypted")) {
		t.Error("a store is taken for locked and is not, or the other way round")
	}
}

func TestFirefoxKeepsTheImagesPolicies(t *testing.T) {
	const ours = `{"policies":{"Certificates":{"Install":["/etc/hutch/ca.pem"]}}}`
	for existing, want := range map[string]string{
		"": ours, "null": ours, `{"policies": 1}`: ours, ours: ours,
		`{"policies": {"DisableTelemetry": true, "Certificates": {"Install": [{}, "/a.pem"]}}}`: `{"policies":{"Certificates":` +
			`{"Install":[{},"/a.pem","/etc/hutch/ca.pem"]},"DisableTelemetry":true}}`,
	} {
		if got := string(addFirefoxPolicy([]byte(existing))); got != want {
			t.Errorf("%s became %s", existing, got)
		}
	}
}

func TestAUserKeepsTheirNSSDatabase(t *testing.T) {
	const theirs = "library=\nname=NSS Internal PKCS #11 Module\n"
	home := t.TempDir()
	list := home + "/.local/share/pki/nssdb/pkcs11.txt"
	must(t, replaceFile(list, []byte(theirs)))
	for range 2 {
		linkNSSDatabase(home, uint32(os.Getuid()), uint32(os.Getgid()))
	}
	if got := string(readStore(list)); got != theirs+"\n"+nssModule {
		t.Errorf("the modules are %q", got)
	}
	if exists(home + "/.pki") {
		t.Error("a new database hides the user's")
	}
}

func TestAnEmptyFolderThatIsHomeStaysEmpty(t *testing.T) {
	home := t.TempDir()
	linkNSSDatabase(home, uint32(os.Getuid()), uint32(os.Getgid()))
	if !isEmpty(home) {
		t.Error("it has a database")
	}
}

func TestRowsThatPassAPageAreRefused(t *testing.T) {
	half := []any{strings.Repeat("x", sqlitePageSize/2)}
	if _, err := sqliteFile("t", []string{"a"}, [][]any{half, half}); err == nil {
		t.Error("they were written")
	}
}
