package testpeer

import "testing"

// skipIfShort skips a test under -short, which has to pass where nothing but Go is installed.
func skipIfShort(t testing.TB, needs string) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs " + needs)
	}
}
