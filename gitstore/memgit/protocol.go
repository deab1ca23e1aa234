package memgit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const (
	mainRef = "refs/heads/main"
	flush   = "0000"
)

// errLostRace has git's words.
var errLostRace = errors.New("failed to update ref")

// ServeHTTP answers at any path.
func (r *Repository) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	serve(w, req, func(reply io.Writer, body []byte) error { return r.answer(reply, req, body) })
}

// serve reads the whole request first and writes the reply last, so that a slow client holds no lock.
func serve(w http.ResponseWriter, req *http.Request, answer func(reply io.Writer, body []byte) error) {
	var reply bytes.Buffer
	body, err := io.ReadAll(req.Body)
	if err == nil {
		err = answer(&reply, body)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_, _ = reply.WriteTo(w) // the client may have gone
}

func (r *Repository) answer(reply io.Writer, req *http.Request, body []byte) error {
	if req.Method == http.MethodGet {
		r.advertise(reply, req.URL.Query().Get("service"))
		return nil
	}
	if strings.HasSuffix(req.URL.Path, "/git-upload-pack") {
		return r.fetch(reply, body)
	}
	return r.push(reply, body)
}

func line(text string) string { return fmt.Sprintf("%04x%s\n", len(text)+5, text) }

// lines reads a request's lines, as their words, up to its end or its pack.
func lines(body []byte) (words [][]string, pack []byte) {
	for len(body) >= 4 {
		size, err := strconv.ParseUint(string(body[:4]), 16, 16)
		if err != nil || int(size) > len(body) {
			break
		}
		if size > 4 {
			text, _, _ := bytes.Cut(body[4:size], []byte{0})
			words = append(words, strings.Fields(string(text)))
		}
		body = body[max(size, 4):]
	}
	return words, body
}

func (r *Repository) advertise(w io.Writer, service string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	offered := "\x00shallow agent=memgit"
	if service == "git-receive-pack" {
		offered = "\x00report-status no-thin agent=memgit"
	}
	fmt.Fprint(w, line("# service="+service), flush)
	if len(r.refs) == 0 {
		fmt.Fprint(w, line(ID{}.String()+" capabilities^{}"+offered))
	}
	for _, ref := range slices.Sorted(maps.Keys(r.refs)) {
		fmt.Fprint(w, line(r.refs[ref].String()+" "+ref+offered))
		offered = "" // only the first line has them
	}
	fmt.Fprint(w, flush)
}

func (r *Repository) fetch(w io.Writer, body []byte) error {
	asked := map[string]ID{}
	words, _ := lines(body)
	for _, l := range words {
		if len(l) > 1 {
			asked[l[0]], _ = parseID(l[1]) // the depth is no id
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	want := asked["want"]
	if r.objects[want] == nil {
		return fmt.Errorf("not our ref %s", want)
	}
	objects := []*object{r.objects[want]}
	if !slices.ContainsFunc(words, func(l []string) bool { return slices.Equal(l, []string{"deepen", "1"}) }) {
		fmt.Fprint(w, flush, line("NAK"))
		_, err := w.Write(writePack(r.commitsFrom(want)))
		return err
	}
	r.walk("", r.root(want), r.root(asked["have"]), func(_ string, o *object) { objects = append(objects, o) })
	fmt.Fprint(w, line("shallow "+want.String()), flush, line("NAK"))
	_, err := w.Write(writePack(objects))
	return err
}

// commitsFrom answers any depth but 1, with the whole history and no files.
func (r *Repository) commitsFrom(tip ID) (commits []*object) {
	for o := r.objects[tip]; o != nil; {
		commits = append(commits, o)
		_, rest, _ := strings.Cut(string(o.data), "\nparent ")
		first, _, _ := strings.Cut(rest, "\n")
		parent, _ := parseID(first) // zero after the first commit
		o = r.objects[parent]
	}
	return commits
}

func (r *Repository) push(w io.Writer, body []byte) error {
	words, pack := lines(body)
	if len(words) != 1 || len(words[0]) != 3 {
		return errors.New("a push must move one branch")
	}
	old, oldErr := parseID(words[0][0])
	next, nextErr := parseID(words[0][1])
	ref := words[0][2]
	objects, err := readPack(pack)
	if err = errors.Join(oldErr, nextErr, err); err != nil {
		return err
	}
	if r.Received != nil {
		for _, o := range objects {
			r.Received(o.data)
		}
	}
	status := "ok " + ref
	if subject, refusal := r.move(ref, old, next, objects); refusal != nil {
		status = "ng " + ref + " " + refusal.Error()
	} else if r.Moved != nil {
		r.Moved(subject)
	}
	_, err = fmt.Fprint(w, line("unpack ok"), line(status), flush)
	return err
}

// move stores objects, and moves a branch that is at old. It returns the subject of the new tip.
func (r *Repository) move(ref string, old, next ID, objects []*object) (subject string, refusal error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, o := range objects {
		r.store(o)
	}
	if old != r.refs[ref] {
		return "", errLostRace
	}
	complete := r.objects[next] != nil
	r.walk("", r.root(next), r.root(old), func(_ string, o *object) { complete = complete && o != nil })
	if !complete {
		return "", errors.New("missing necessary objects")
	}
	if r.save != nil {
		if err := r.save(ref, old, next, objects); err != nil {
			return "", err
		}
	}
	r.setRef(ref, next)
	_, message, _ := strings.Cut(string(r.objects[next].data), "\n\n")
	subject, _, _ = strings.Cut(message, "\n")
	return subject, nil
}
