package templates

import "strings"

// Blame returns the instance id or the deployment that one of the reader's errors
// is about, going by the path with which it starts. Both are empty for any other
// error, and for a record whose file is named by a digest.
func (r *Reader) Blame(err error) (id, deployment string) {
	path, _, _ := strings.Cut(err.Error(), " ")
	path = strings.TrimSuffix(path, ":")
	name := strings.TrimSuffix(path[strings.LastIndexByte(path, '/')+1:], ".json")
	switch {
	case path == recordPath(name):
		return name, ""
	case path == r.Paths(name).Report:
		return "", name
	case strings.HasPrefix(path, r.root+"/"):
		deployment, _, _ = strings.Cut(path[len(r.root)+1:], "/")
	}
	return "", deployment
}
