package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/epoq-broker/epoq/completion"
)

// format is the version in which files are written. Raise it for any change that
// a released Epoq would misread, or lose when it writes a file back. Only an instance's
// record has changed its shape: see migrate.go. The other files have only gained keys.
// A file gets this format only when it changes anyway. One with a higher format is an
// error for its instance alone, and is never overwritten.
const format = 3

// A header starts each of the broker's JSON files.
type header struct {
	Format int `json:"format"`
}

func encode[T any](file T) ([]byte, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(file)
	return data.Bytes(), err
}

func (h header) known() bool { return h.Format >= 1 && h.Format <= format }

// decode reads one of the broker's JSON files, if it has a known format.
func decode[T any](data []byte) (*T, error) {
	if err := checkFormat(data); err != nil {
		return nil, err
	}
	return unmarshal[T](data)
}

func checkFormat(data []byte) error {
	var h header
	if err := json.Unmarshal(withoutBOM(data), &h); err != nil {
		return fmt.Errorf("not valid JSON: %w", err)
	}
	if h.Format > format {
		return fmt.Errorf("it has format %d and this Epoq reads formats 1 to %d: %w", h.Format, format, completion.ErrNewerFormat)
	}
	if !h.known() {
		return fmt.Errorf("it has format %d and this Epoq reads formats 1 to %d", h.Format, format)
	}
	return nil
}

// unmarshal is json.Unmarshal that keeps the text of numbers.
func unmarshal[T any](data []byte) (*T, error) {
	decoder := json.NewDecoder(bytes.NewReader(withoutBOM(data)))
	decoder.UseNumber()
	file := new(T)
	if err := decoder.Decode(file); err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("not valid JSON: text follows its end")
	}
	return file, nil
}

func withoutBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\uFEFF")) }
