package record

import "time"

// Logouts are the recent logouts from the dashboards.
type Logouts struct {
	List []Logout `json:"logouts"`
}

// A Logout ends a user's sessions up to a generation. The next login begins another.
type Logout struct {
	Platform   string    `json:"platform"`
	User       string    `json:"user"`
	Generation int       `json:"generation"`
	At         time.Time `json:"at"`
}

// Encode returns the content of the list's file.
func (l *Logouts) Encode() ([]byte, error) {
	return encode(struct {
		header
		*Logouts
	}{header{format}, l})
}

// ParseLogouts reads the file of logouts.
func ParseLogouts(data []byte) (*Logouts, error) { return decode[Logouts](data) }
