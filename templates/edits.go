package templates

import (
	"fmt"
	"io/fs"
)

// Edits are the changes of one commit. Removals come first.
type Edits struct {
	Remove []string
	Write  map[string]File
}

// A File is a regular file, or with fs.ModeSymlink a link whose Data is its target.
type File struct {
	Data []byte
	Mode fs.FileMode
}

func (e *Edits) write(path string, file File) {
	if e.Write == nil {
		e.Write = map[string]File{}
	}
	e.Write[path] = file
}

// WritesRecord reports whether an instance's record is among the files.
func (e *Edits) WritesRecord(id string) bool {
	_, writes := e.Write[recordPath(id)]
	return writes
}

func regular(data []byte) File { return File{Data: data, Mode: 0o644} }

// put writes a file in one of the stored formats.
func (e *Edits) put(path string, encode func() ([]byte, error)) error {
	data, err := encode()
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	e.write(path, regular(data))
	return nil
}
