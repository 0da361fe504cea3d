package jail

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// reportReopened prints what descriptor 3 holds, and whether it can be opened again for writing.
func reportReopened() {
	content := make([]byte, 4)
	must(os.NewFile(3, "given").ReadAt(content, 0))
	_, err := os.OpenFile("/proc/self/fd/3", os.O_WRONLY, 0)
	fmt.Print(string(content), " ", err == nil)
}

func TestAProgramCannotWriteAFileThatItWasHanded(t *testing.T) {
	eachMethod(t, func(t *testing.T, method Method) {
		path := t.TempDir() + "/model"
		check(os.WriteFile(path, []byte("kept"), 0o600))
		original := must(os.Open(path))
		defer original.Close()
		handed := must(method.ReadOnly(original))
		defer handed.Close()
		cmd := Cell{Method: method, Args: []string{self(), "as-reopener"}, Hardware: true}.Command()
		cmd.ExtraFiles = []*os.File{handed}
		if got := must(run(cmd)); !strings.HasPrefix(got, "kept false") {
			t.Errorf("what it read, and whether it could write: %s", got)
		}
	})
}
