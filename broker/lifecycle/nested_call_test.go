package lifecycle

import "testing"

func TestABrokerThatAnUpgradeBringsIsNewUnlessAnOperationIsLost(t *testing.T) {
	bringsBroker := serviceAt("2.0.0", "nested_broker: {url: 'https://nested.invalid'}")
	running := ready(v1, Request{})
	equal(t, true, updating(running, bringsBroker, Request{Version: "2.0.0"}).NewToNestedBroker())
	equal(t, false, updating(superseded(running), bringsBroker, Request{Version: "2.0.0"}).NewToNestedBroker())
}
