package dashboard

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/openapi"
	"github.com/epoq-broker/epoq/broker/internal/params"
)

// An answer of up to 1 MiB must not make a page of many times that.
const maxRows, maxColumns, maxCell, maxText = 200, 12, 500, 8000

// An answer is a nested broker's, laid out for a person: lists of objects as tables, and other values as facts.
type answer struct {
	// Problem says why there is no answer, or that it is a refusal.
	Problem string
	Facts   []fact
	Tables  []table
	// Text is a body that is not JSON.
	Text string

	status int
	value  any // a successful answer's JSON
}

type fact struct {
	Name string
	cell
}

type table struct {
	Name    string
	Columns []string
	Rows    [][]fact
	// Omitted counts the rows and columns that are left out.
	OmittedRows, OmittedColumns int
}

// A cell is a time if At is not zero.
type cell struct {
	Text string
	At   moment
}

func answerOf(status int, body string) *answer {
	a := &answer{status: status}
	var value any
	if params.Decode([]byte(body), &value) != nil {
		a.Text = clip(strings.ToValidUTF8(body, "\uFFFD"), maxText)
	} else if object, ok := value.(map[string]any); ok {
		keys := slices.Sorted(maps.Keys(object))
		for _, key := range keys[:min(len(keys), maxColumns)] {
			a.add(openapi.Label(clip(key, 100)), object[key])
		}
		if len(keys) > maxColumns {
			a.Text = fmt.Sprintf("%d more values are left out.", len(keys)-maxColumns)
		}
	} else {
		a.add("Answer", value)
	}
	if status >= http.StatusBadRequest {
		a.Problem = fmt.Sprintf("The service answered %d %s.", status, http.StatusText(status))
	} else {
		a.value = value
	}
	return a
}

// state returns what a successful answer has under that key, as one about work that goes on may.
func (a *answer) state() string {
	object, _ := a.value.(map[string]any)
	state, _ := object["state"].(string)
	return clip(state, 40)
}

// sortNewestFirst orders a list of objects by the first key under which each has a time, if there is one.
func sortNewestFirst(items []any, keys []string) {
	timeOf := func(item any, key string) time.Time { return cellOf(item.(map[string]any)[key]).At.Time }
	for _, key := range keys {
		if !slices.ContainsFunc(items, func(item any) bool { return timeOf(item, key).IsZero() }) {
			slices.Reverse(items) // of two with one time, the later in the list is taken as the newer
			slices.SortStableFunc(items, func(a, b any) int { return timeOf(b, key).Compare(timeOf(a, key)) })
			return
		}
	}
}

func (a *answer) add(name string, value any) {
	items, isList := value.([]any)
	columns := map[string]any{}
	for _, item := range items {
		object, isObject := item.(map[string]any)
		isList = isList && isObject
		maps.Copy(columns, object)
	}
	if !isList {
		a.Facts = append(a.Facts, fact{name, cellOf(value)})
		return
	}
	keys := slices.Sorted(maps.Keys(columns))
	if n := slices.Index(keys, "id"); n > 0 {
		keys = slices.Insert(slices.Delete(keys, n, n+1), 0, "id")
	}
	sortNewestFirst(items, keys)
	t := table{Name: name, OmittedRows: max(len(items)-maxRows, 0), OmittedColumns: max(len(keys)-maxColumns, 0)}
	keys = keys[:len(keys)-t.OmittedColumns]
	for _, key := range keys {
		t.Columns = append(t.Columns, openapi.Label(clip(key, 100)))
	}
	for _, item := range items[:len(items)-t.OmittedRows] {
		row := make([]fact, len(keys))
		for n, key := range keys {
			row[n] = fact{t.Columns[n], cellOf(item.(map[string]any)[key])}
		}
		t.Rows = append(t.Rows, row)
	}
	a.Tables = append(a.Tables, t)
}

func cellOf(value any) cell {
	switch value := value.(type) {
	case nil:
		return cell{Text: "–"}
	case string:
		if at, err := time.Parse(time.RFC3339, value); err == nil && !at.IsZero() {
			return cell{At: inUTC(at)}
		}
		return cell{Text: clip(value, maxCell)}
	}
	return cell{Text: clip(params.Spell(value), maxCell)}
}

func clip(text string, limit int) string {
	if start := fmt.Sprintf("%.*s", limit, text); start != text {
		return start + "…"
	}
	return text
}
