package preview

import (
	"fmt"
	"strings"
	"testing"
)

func TestACutWithinACharacterLeavesTheTextAsItIs(t *testing.T) {
	for shift := range 4 {
		body := "a\r\n👩\u200d🌾" + strings.Repeat("x", shift) + strings.Repeat("🌱", maxShownBody)
		shown, note, _ := strings.Cut(Body(newWrite(t, "POST", "https://a.test/", body)).Text, "\n[cut: ")
		if !strings.HasPrefix(body, shown) || len(shown) < maxShownBody-3 || !strings.HasPrefix(note, fmt.Sprintf("only the first %d bytes", len(shown))) {
			t.Errorf("it shows %d bytes, %.20q, and says %q", len(shown), shown, note)
		}
	}
}
