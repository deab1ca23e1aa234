package reference

import (
	"fmt"
	"strings"

	"github.com/epoq-broker/epoq/broker/assess"
)

func conditions() string {
	var page strings.Builder
	for i, topic := range assess.Topics {
		if i > 0 {
			page.WriteString("\n")
		}
		fmt.Fprintf(&page, "## %s\n\n| Kind | Means | What to do |\n|---|---|---|\n", topic.Title)
		for _, k := range topic.Kinds {
			fmt.Fprintf(&page, "| `%s` | %s | %s |\n", k.Kind, plain(k.Means), plain(k.Fix))
		}
	}
	return page.String()
}
