package boards

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestAProgramsErrorHasNoHalfOfAWord(t *testing.T) {
	_, err := run(time.Minute, "", "sh", "-c", `printf 'failed %180s rtsp://ann:password@camera' at >&2; exit 1`)
	if said := fmt.Sprint(err); !strings.Contains(said, "failed") || strings.Contains(said, "ann:") {
		t.Errorf("got %s", said)
	}
}
