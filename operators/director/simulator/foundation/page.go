package foundation

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// writePage answers a request for a list. filters gives, for each query parameter that
// the list knows, the value of an item that it is compared with.
func writePage[T any](f *Foundation, w http.ResponseWriter, r *http.Request, items []T, describe func(T) object, filters map[string]func(T) string) {
	query, items := r.URL.Query(), slices.Clone(items)
	badQuery := func(detail string) {
		(&refusal{http.StatusBadRequest, 10005, "BadQueryParameter", "The query parameter is invalid: " + detail}).write(w)
	}
	for key := range query {
		if valueOf := filters[key]; valueOf != nil {
			wanted := strings.Split(query.Get(key), ",")
			items = slices.DeleteFunc(items, func(item T) bool { return !slices.Contains(wanted, strings.ReplaceAll(valueOf(item), ",", "%2C")) })
		} else if key != "page" && key != "per_page" {
			badQuery("Unknown query parameter(s): '" + key + "'")
			return
		}
	}
	number, _ := strconv.Atoi(cmp.Or(query.Get("page"), "1")) // what is no number is 0
	size, _ := strconv.Atoi(cmp.Or(query.Get("per_page"), "50"))
	if number < 1 || size < 1 || size > 5000 {
		badQuery("Page must be a positive integer, and per page between 1 and 5000")
		return
	}
	size = min(size, cmp.Or(f.options.PageSize, size))
	pages := max((len(items)+size-1)/size, 1)
	pagination := object{"total_results": len(items), "total_pages": pages, "next": nil}
	if number < pages {
		query.Set("page", strconv.Itoa(number+1))
		pagination["next"] = object{"href": f.api.URL + r.URL.Path + "?" + query.Encode()}
	}
	resources := []object{}
	for n, item := range items {
		if n/size+1 == number {
			resources = append(resources, describe(item))
		}
	}
	reply(w, http.StatusOK, object{"pagination": pagination, "resources": resources})
}

func related(guid string) object { return object{"data": object{"guid": guid}} }
