package brokertest

import (
	"strings"

	"github.com/epoq-broker/epoq/gitstore"
)

// Push commits a change.
func (w *World) Push(store *gitstore.Store, change gitstore.Change) {
	w.T.Helper()
	_, err := store.Update(w.T.Context(), func(*gitstore.Snapshot) (gitstore.Change, error) { return change, nil })
	w.Must(err)
}

// Write commits one file.
func (w *World) Write(store *gitstore.Store, path, content string) {
	w.T.Helper()
	change := gitstore.Change{Message: "Write " + path}
	change.Write(path, []byte(content), 0o644)
	w.Push(store, change)
}

// Remove commits the removal of files.
func (w *World) Remove(store *gitstore.Store, paths ...string) {
	w.T.Helper()
	change := gitstore.Change{Message: "Remove files"}
	for _, path := range paths {
		change.Remove(path)
	}
	w.Push(store, change)
}

// Tip fetches the latest commit.
func (w *World) Tip(store *gitstore.Store) *gitstore.Snapshot {
	w.T.Helper()
	snapshot, err := store.Refresh(w.T.Context())
	w.Must(err)
	return snapshot
}

// Read returns a file of the latest commit.
func (w *World) Read(store *gitstore.Store, path string) string {
	w.T.Helper()
	data, err := w.Tip(store).ReadFile(path)
	w.Must(err)
	return string(data)
}

// Has reports whether the latest commit has a path.
func (w *World) Has(store *gitstore.Store, path string) bool {
	w.T.Helper()
	_, err := w.Tip(store).Lstat(path)
	return err == nil
}

// Edit replaces text, given in pairs, in a file of the templates repository.
func (w *World) Edit(path string, pairs ...string) {
	w.T.Helper()
	text := w.Read(w.Templates, path)
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(text, pairs[i]) {
			w.T.Fatalf("%s does not contain %q", path, pairs[i])
		}
		text = strings.Replace(text, pairs[i], pairs[i+1], 1)
	}
	w.Write(w.Templates, path, text)
}

// Set adds a top-level line to the service file.
func (w *World) Set(line string) { w.Edit(ServiceFile, "catalog:", line+"\ncatalog:") }

// Release commits a new stemcell under a new version.
func (w *World) Release(version, stemcell string) {
	w.T.Helper()
	w.Edit(ModelFile, `version: "1.10"`, `version: "`+stemcell+`"`)
	w.Edit(ServiceFile, "version: 1.0.0", "version: "+version)
}

// Git runs git in a repository, and returns what it prints.
func (w *World) Git(repository string, args ...string) string {
	w.T.Helper()
	out, err := w.Host.Git(repository, args...)
	w.Must(err)
	return out
}

// Objects returns the content of every object in both repositories, reachable or not.
func (w *World) Objects() string {
	return w.Git(TemplatesRepo, "cat-file", "--batch", "--batch-all-objects") + w.Git(w.secretsRepo, "cat-file", "--batch", "--batch-all-objects")
}

// Commits counts how often commit messages have the given part.
func (w *World) Commits(repository, part string) int {
	return strings.Count(w.Git(repository, "log", "--all", "--format=%B"), part)
}

// Tips is a text that changes with every commit to either repository.
func (w *World) Tips() string { return w.Tip(w.Templates).Commit() + w.Tip(w.Secrets).Commit() }

// Files is a text that changes with every file in either repository, and not with an empty commit.
func (w *World) Files() string {
	return w.Git(TemplatesRepo, "log", "--all", "-1", "--format=%T") + w.Git(w.secretsRepo, "log", "--all", "-1", "--format=%T")
}

// Branch returns another branch of the templates repository, which starts from main.
func (w *World) Branch(name string) *gitstore.Store {
	store, err := gitstore.New(gitstore.Options{URL: w.URL + "/" + TemplatesRepo, Branch: name, StartFrom: "main"})
	w.Must(err)
	return store
}
