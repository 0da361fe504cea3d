// Command demo-infer reads the text in a picture from inside a VM: demo-infer HUTCH [PICTURE]
package main

import (
	_ "embed"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/scripts/internal/must"
	"github.com/hutch/hutch/scripts/internal/rig"
)

//go:embed task.yaml
var taskFile []byte

var drawn = []string{"Water at 06:30 and 18:00", "Soil moisture 41%"}

func main() { rig.Main(demo) }

func demo(r *rig.Rig, args []string) {
	ocr := must.Get(testpeer.OCRModels())
	picture := must.Get(testpeer.Picture(drawn...))
	if len(args) > 0 {
		picture = must.Get(os.ReadFile(args[0]))
	}
	r.Write("picture.jpg", picture)
	r.Write("task.yaml", taskFile)
	show := func(args ...string) string {
		var printed strings.Builder
		cmd := r.Show("$", args...)
		cmd.Stdout = io.MultiWriter(os.Stdout, &printed)
		must.Do(cmd.Run())
		return printed.String()
	}

	fmt.Println("\n== Two pretrained PaddleOCR models: one finds lines of text, and one reads them")
	show("model", "add", "lines", ocr.Detector)
	show("model", "add", "ocr", ocr.Recogniser, "--labels", ocr.Keys, "--detector", "lines")
	fmt.Printf("\n== The task: task.yaml\n%s\n== Its VM has no ML library. It sends the picture's %d KB to the node\n", taskFile, len(picture)/1000)
	if read := show("run", "task.yaml"); len(args) == 0 && read != strings.Join(drawn, "\n")+"\n" {
		must.Failf("the picture says %q", drawn)
	}
	fmt.Println("\n== The audit log")
	show("audit")
}
