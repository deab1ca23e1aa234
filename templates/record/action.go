package record

import (
	"slices"
	"time"
)

// keptActions is how many actions an instance remembers. Git's history has the rest.
const keptActions = 20

// Actions are what tenants did on an instance's dashboard that is neither an operation nor a run.
type Actions struct {
	InstanceID string `json:"instance_id"`
	// List has the recent ones, oldest first.
	List []Action `json:"actions"`
}

// An Action is a change of the maintenance window, or a call through a proxy that may change something.
type Action struct {
	// Number counts from 1. A form names the last that its sender had seen, and so is acted on once.
	Number int       `json:"number"`
	At     time.Time `json:"at"`
	User   string    `json:"user"`
	// UserName and Login are as in Operation.
	UserName string `json:"user_name,omitempty"`
	Login    string `json:"login"`
	// Extension is empty for a change of the window.
	Extension string `json:"extension,omitempty"`
	// What says what was asked for, without secrets.
	What string `json:"what"`
	// Claim is a random token, by which a replica knows that it is the one to make the call.
	Claim string `json:"claim,omitempty"`
	// Status is that of the nested broker's answer. Without one the call may or may not have been made.
	Status int `json:"status,omitempty"`
	// State is that key of the answer, if it has one, as in "restoring".
	State string `json:"state,omitempty"`
}

// Last returns the number of the latest action, or 0.
func (a *Actions) Last() int {
	if len(a.List) == 0 {
		return 0
	}
	return a.List[len(a.List)-1].Number
}

// Numbered returns the action with a number, or nil.
func (a *Actions) Numbered(number int) *Action {
	if n := slices.IndexFunc(a.List, func(action Action) bool { return action.Number == number }); n >= 0 {
		return &a.List[n]
	}
	return nil
}

// Add numbers an action, appends it, and forgets the oldest beyond the bound.
func (a *Actions) Add(action Action) {
	action.Number = a.Last() + 1
	a.List = append(a.List[max(len(a.List)-keptActions+1, 0):], action)
}

// Encode returns the content of the list's file.
func (a *Actions) Encode() ([]byte, error) {
	return encode(struct {
		header
		*Actions
	}{header{format}, a})
}

// ParseActions reads the file of an instance's actions.
func ParseActions(data []byte) (*Actions, error) { return decode[Actions](data) }
