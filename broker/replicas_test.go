package broker_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
)

func TestEqualRequestsMakeOneCommit(t *testing.T) {
	w := brokertest.NewWorld(t)
	replicas := w.Replicas()
	for _, c := range []struct {
		subject string
		send    func(*brokertest.Replica, int) brokertest.Response
	}{
		{": create instance", func(r *brokertest.Replica, _ int) brokertest.Response { return r.Put("i1") }},
		{": update instance", func(r *brokertest.Replica, _ int) brokertest.Response { return r.Patch("i1", brokertest.Plan("large")) }},
		{": delete instance", func(r *brokertest.Replica, _ int) brokertest.Response { return r.Delete("i1") }},
	} {
		statuses, tokens := brokertest.Race(replicas, 20, c.send)
		w.Answers(statuses, map[int]int{202: 20})
		if commits := w.Commits(brokertest.TemplatesRepo, c.subject); len(tokens) != 1 || commits != 1 {
			t.Fatalf("%s: %d commits, and the tokens %v", c.subject, commits, tokens)
		}
		if !strings.Contains(c.subject, "delete") {
			w.Deploy("i1")
		}
	}
	if enables := w.Commits(brokertest.SecretsRepo, ": create instance"); enables != 1 {
		t.Errorf("the deployment was enabled in %d commits", enables)
	}
}

func TestOneOfDifferentRequestsWins(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Declare("a", "b")
	w.Edit(brokertest.ServiceFile, "{role: ", "{number: {}, role: ")
	replicas := w.Replicas()
	var winner atomic.Int32
	try := func(send func(*brokertest.Replica, string, ...string) brokertest.Response, key string) map[int]int {
		statuses, _ := brokertest.Race(replicas, 12, func(r *brokertest.Replica, i int) brokertest.Response {
			answer := send(r, "i1", brokertest.Parameters(fmt.Sprintf(`{%q:%d}`, key, i)))
			if answer.Status == http.StatusAccepted {
				winner.Store(int32(i))
			}
			return answer
		})
		w.Contains(w.Desired("i1"), fmt.Sprintf("  %s: %d\n", key, winner.Load()))
		return statuses
	}
	w.Answers(try((*brokertest.Replica).Put, "a"), map[int]int{202: 1, 409: 11})
	w.Deploy("i1")
	w.Answers(try((*brokertest.Replica).Patch, "b"), map[int]int{202: 1, 422: 11})

	w.Deploy("i1")
	statuses, _ := brokertest.Race(replicas, 6, func(r *brokertest.Replica, _ int) brokertest.Response { return r.Bind("i1", "same") })
	w.Answers(statuses, map[int]int{201: 1, 200: 5})
	statuses, _ = brokertest.Race(replicas, 6, func(r *brokertest.Replica, i int) brokertest.Response {
		return r.Bind("i1", "other", brokertest.Parameters(fmt.Sprintf(`{"number":%d}`, i)))
	})
	w.Answers(statuses, map[int]int{201: 1, 409: 5})
}

func TestMaxInstancesHoldsUnderRaces(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set("max_instances: 4")
	w.Edit(brokertest.ServiceFile, "description: Large,", "description: Large, max_instances: 1,")
	replicas := w.Replicas()
	statuses, _ := brokertest.Race(replicas, 12, func(r *brokertest.Replica, i int) brokertest.Response { return r.Put(fmt.Sprint("i", i)) })
	w.Answers(statuses, map[int]int{202: 4, 400: 8})
	r := replicas[0]
	r.Put("more").Is(http.StatusBadRequest, "limit of 4 instances")

	records, err := w.Reader.Records(w.Tip(w.Templates))
	w.Must(err)
	for _, rec := range records {
		r.Put(rec.InstanceID).Token() // a repeat is not one more
		w.Deploy(rec.InstanceID)
	}
	statuses, _ = brokertest.Race(replicas, 4, func(r *brokertest.Replica, i int) brokertest.Response {
		return r.Patch(records[i].InstanceID, brokertest.Plan("large"))
	})
	w.Answers(statuses, map[int]int{202: 1, 400: 3})

	var large string
	for _, rec := range records {
		if w.Record(rec.InstanceID).Desired.PlanID == "large" {
			large = rec.InstanceID
		}
	}
	w.Deploy(large)
	r.Finish(large, r.Patch(large, brokertest.Named("still one")))
	r.Delete(large).Token()
	r.Put("more").Is(http.StatusBadRequest, "limit of 4 instances")
	w.Report(large, completion.Succeeded, "")
	r.Put("more", brokertest.Plan("large")).Token()
}

func TestEveryCommitSurvivesABusyBranch(t *testing.T) {
	w := brokertest.NewWorld(t)
	replicas := w.Replicas()
	statuses, _ := brokertest.Race(replicas, 20, func(r *brokertest.Replica, i int) brokertest.Response {
		if i%2 == 0 {
			return r.Put(fmt.Sprint("i", i))
		}
		w.Write(w.Templates, fmt.Sprint("notes/", i), "x")
		w.Write(w.Secrets, fmt.Sprint("notes/", i), "x")
		return brokertest.Response{}
	})
	w.Answers(statuses, map[int]int{202: 10, 0: 10})
	for _, repository := range []string{brokertest.TemplatesRepo, brokertest.SecretsRepo} {
		if ours, theirs := w.Commits(repository, ": create instance"), w.Commits(repository, "Write notes/"); ours != 10 || theirs != 10 {
			t.Errorf("%s has %d commits of ours and %d of theirs", repository, ours, theirs)
		}
		w.Lacks(w.Git(repository, "log", "--merges", "main"), "commit")
	}
}

func TestALostOrEmptyReplyIsNeverTakenOnTrust(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	w.Fault(func(rw http.ResponseWriter, request *http.Request, git http.Handler) {
		if !strings.HasSuffix(request.URL.Path, "/git-receive-pack") {
			git.ServeHTTP(rw, request)
		}
	})
	r.Put("i1").Is(http.StatusServiceUnavailable)

	w.Fault(func(rw http.ResponseWriter, request *http.Request, git http.Handler) {
		if strings.HasSuffix(request.URL.Path, "/git-receive-pack") {
			brokertest.LoseReply(request, git)
		}
		git.ServeHTTP(rw, request)
	})
	r.Contains(r.Put("i1").Token(), "create-1.")
	if commits := w.Commits(brokertest.TemplatesRepo, ": create instance"); commits != 1 || !w.Enabled("i1") {
		t.Errorf("%d commits; enabled: %t", commits, w.Enabled("i1"))
	}
}

func TestALostReplyIsRecognisedUnderLaterCommits(t *testing.T) {
	w := brokertest.NewWorld(t)
	r, other := w.Idle(), w.Idle()
	r.Ready("i1")
	var first atomic.Bool
	w.Fault(func(rw http.ResponseWriter, request *http.Request, git http.Handler) {
		if strings.HasSuffix(request.URL.Path, "/git-receive-pack") && first.CompareAndSwap(false, true) {
			git.ServeHTTP(httptest.NewRecorder(), request)
			w.Deploy("i1")
			other.Finish("i1", other.Patch("i1", brokertest.Named("second")))
			other.Patch("i1", brokertest.Named("third")).Token()
			panic(http.ErrAbortHandler)
		}
		git.ServeHTTP(rw, request)
	})
	w.Contains(r.Patch("i1", brokertest.Named("first")).Token(), "update-2.")
	w.Contains(w.Desired("i1"), "third")
}
