package dashboard

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestALongListKeepsItsNewest(t *testing.T) {
	for name, order := range map[string]func(int) int{"oldest first": func(n int) int { return n }, "newest first": func(n int) int { return 249 - n }} {
		var items []string
		for n := range 250 {
			items = append(items, fmt.Sprintf(`{"id":"b%d","at":%q}`, order(n), time.Unix(1e9+int64(order(n)), 0).Format(time.RFC3339)))
		}
		got := answerOf(http.StatusOK, `{"backups":[`+strings.Join(items, ",")+`]}`).Tables[0]
		if first, last := got.Rows[0][0].Text, got.Rows[maxRows-1][0].Text; first != "b249" || last != "b50" || got.OmittedRows != 50 {
			t.Errorf("%s: the table goes from %s to %s, and lacks %d", name, first, last, got.OmittedRows)
		}
	}
}
