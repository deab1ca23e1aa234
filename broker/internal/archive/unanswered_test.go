package archive_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
)

func TestABackupWaitsForADeployThatHasTimedOutUnderAnotherDeployer(t *testing.T) {
	s := newSite(t, fileCommands)
	s.creates("a", "monday")
	token := s.Patch("a", brokertest.Parameters(`{"size":2}`)).Token()
	s.Pass(time.Hour)
	s.Poll("a", token, completion.Failed, "Timed out")
	s.asks("a", "backup", "").Is(http.StatusUnprocessableEntity, "may still be deployed")

	s.settle()
	s.backsUpA()
}
