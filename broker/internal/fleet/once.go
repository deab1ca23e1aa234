package fleet

import (
	"slices"

	"github.com/epoq-broker/epoq/gitstore"
)

// Once returns a decision for Commit that begins its work only once. A push whose reply was lost
// may have landed, with more on top of it since, and then the decision runs again on its own commit.
//
// So if landed finds in the view what an earlier run of decide has made, nothing more is
// committed. result is set to that, or else to what decide makes now.
func Once[T any](result *T, landed func(View, T) bool, decide func(View) (T, gitstore.Change, error)) func(View) (gitstore.Change, error) {
	var tried []T
	return func(v View) (change gitstore.Change, err error) {
		if n := slices.IndexFunc(tried, func(made T) bool { return landed(v, made) }); n >= 0 {
			*result = tried[n]
			return change, nil
		}
		if *result, change, err = decide(v); err == nil {
			tried = append(tried, *result)
		}
		return change, err
	}
}
