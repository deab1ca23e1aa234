package fleet

import (
	"errors"
	"testing"

	"github.com/epoq-broker/epoq/gitstore"
)

func TestOnceFindsAnyEarlierTryThatHasLanded(t *testing.T) {
	var result, tries, inGit int
	var refusal error
	decide := Once(&result, func(_ View, try int) bool { return try == inGit }, func(View) (int, gitstore.Change, error) {
		tries++
		return tries, gitstore.Change{Message: "Begin"}, refusal
	})
	expect := func(when string, wantResult int, wantCommit bool) {
		t.Helper()
		change, err := decide(View{})
		if commits := err == nil && change.Message != ""; result != wantResult || commits != wantCommit {
			t.Errorf("%s: the result is %d, with %+v and %v", when, result, change, err)
		}
	}
	expect("at first", 1, true)
	expect("after a lost race", 2, true)
	refusal = errors.New("busy")
	expect("when refused", 3, false)
	refusal, inGit = nil, 3
	expect("when a rival has made what was refused", 4, true)
	inGit = 1
	expect("when the first push has landed late", 1, false)
}
