package runs

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

func TestTicksAreSpreadAndExpire(t *testing.T) {
	t.Parallel()
	data, err := os.ReadFile("../brokertest/testdata/repository/services/db.yml")
	if err != nil {
		t.Fatal(err)
	}
	scheduled := func(id, schedule string) *fstest.MapFile {
		extension := "extensions: [{id: 'urn:osbext:backup:v1', path: /backup, description: Back up, errand: dump, schedule: '" + schedule + "'}]\n"
		return &fstest.MapFile{Data: []byte(extension + strings.ReplaceAll(string(data), "db-service", id))}
	}
	catalog, err := service.NewReader(nil).Catalog(fstest.MapFS{
		"services/db.yml": scheduled("db-service", "0 3 * * *"), "services/often.yml": scheduled("often", "*/10 * * * *"),
	})
	if err != nil || len(catalog.Services) != 2 {
		t.Fatal(err, catalog)
	}
	three := time.Date(2027, 3, 1, 3, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		service     string
		after       time.Duration
		least, most int // of 1,000 instances
	}{
		{"db-service", -time.Second, 0, 0},
		{"db-service", 15 * time.Minute, 200, 300},
		{"db-service", time.Hour, 1000, 1000},
		{"db-service", 2*time.Hour + 31*time.Minute, 0, 0},
		{"often", 150 * time.Second, 440, 560},
		{"often", 5 * time.Minute, 1000, 1000},
	} {
		now, due := three.Add(c.after).In(time.FixedZone("local", 5*3600)), 0
		table := timetableOf(&catalog.ByID(c.service).Extensions[0], 90*time.Minute, now)
		for n := range 1000 {
			if o, is := table.orderFor(&record.Record{InstanceID: fmt.Sprint("i", n)}, now); is && o.tick.Equal(three) {
				due++
			}
		}
		if _, is := table.orderFor(&record.Record{InstanceID: "i1", Drill: true}, now); is {
			t.Errorf("%s, %s after the tick: a drill is due", c.service, c.after)
		}
		if due < c.least || due > c.most {
			t.Errorf("%s, %s after the tick: %d are due, want %d to %d", c.service, c.after, due, c.least, c.most)
		}
	}
}
