package params

import (
	"bytes"
	"encoding/json"
	"errors"
)

// Decode is json.Unmarshal, but numbers keep every digit. Its error quotes nothing of the data.
func Decode[T any](data []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if !json.Valid(data) || decoder.Decode(into) != nil {
		return errors.New("not one JSON value of the expected type")
	}
	return nil
}
