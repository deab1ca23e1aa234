package broker

import (
	"strings"
	"testing"
	"time"
)

func TestMistakesInAnAdapter(t *testing.T) {
	for key, a := range map[string]Adapter{
		"adapters.kafka.command:": {Command: "kafka-adapter"},
		"adapters.kafka.timeout:": {Command: "/opt/a", Timeout: time.Minute},
		"adapters.kafka.env:":     {Command: "/opt/a", Env: map[string]string{"A=B": "c"}},
	} {
		if _, err := adaptersOf(Options{Adapters: map[string]Adapter{"kafka": a}}); err == nil || !strings.HasPrefix(err.Error(), key) {
			t.Errorf("got %v, want a mistake at %s", err, key)
		}
	}
}
