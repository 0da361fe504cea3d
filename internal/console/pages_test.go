package console

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

func TestALogsTailIsBounded(t *testing.T) {
	var past tail
	for i := range 1000 {
		past.add(piece{Data: fmt.Appendf(make([]byte, 1000), "%d", i)})
	}
	if last := past.pieces[len(past.pieces)-1].Data; !past.cut || len(past.pieces) > maxTail/1000 || !strings.HasSuffix(string(last), "999") {
		t.Errorf("it holds %d pieces, cut: %v", len(past.pieces), past.cut)
	}
}

func TestThePagesNeedNothingFromOutside(t *testing.T) {
	outside := regexp.MustCompile(`https?://[^"]*`)
	files, err := web.ReadDir("web")
	must(t, err)
	for _, file := range files {
		content, _ := web.ReadFile("web/" + file.Name())
		for _, address := range outside.FindAllString(string(content), -1) {
			if address != "http://www.w3.org/2000/svg" { // a name, which is never fetched
				t.Errorf("%s names %s", file.Name(), address)
			}
		}
	}
}
