package ignore

import (
	"os"
	"path/filepath"
	"testing"
)

func TestACopyIsJudgedByTheRulesAroundItsOriginal(t *testing.T) {
	repository, copied := newRepository(t), t.TempDir()
	check(os.MkdirAll(repository+"/apps/shop", 0o755))
	for name, content := range map[string]string{
		".gitignore": "/apps/shop/dist\n/top\n*.log\n", ".git/info/exclude": "private\n", "apps/.hutchignore": "shop/*.key\n", "apps/shop/.gitignore": "dropped\n",
	} {
		check(os.WriteFile(filepath.Join(repository, name), []byte(content), 0o644))
	}
	check(os.WriteFile(copied+"/.gitignore", []byte("added\n!wanted.log\n"), 0o644)) // as the task has left it
	wasCopied := func(path string) bool {
		return filepath.Base(path) == "tracked.log" || filepath.Base(path) == "named.key"
	}
	matcher := must(NewForCopy(copied, must(New(repository+"/apps/shop")).OuterRules(), wasCopied))
	for name, want := range map[string]bool{
		"dist": true, "a.log": true, "private": true, "a.key": true, "added": true,
		"top": false, "dropped": false, "wanted.log": false, "tracked.log": false, "named.key": false,
	} {
		if got := must(matcher.Ignores(filepath.Join(copied, name), false)); got != want {
			t.Errorf("%s: ignored is %v", name, got)
		}
	}
}
