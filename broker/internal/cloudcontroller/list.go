package cloudcontroller

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
)

// maxPages ends a list that never does.
const maxPages = 2000

// list returns every page of a collection. Pages are cut by position, so a resource that
// comes or goes meanwhile can make another appear twice, or not at all.
func list[T any](ctx context.Context, c *Client, path string, filter url.Values, perPage int) ([]T, error) {
	var all []T
	filter.Set("per_page", strconv.Itoa(perPage))
	for number := 1; number <= maxPages; number++ {
		var page struct {
			Pagination *struct {
				Next *link `json:"next"`
			} `json:"pagination"`
			Resources []T `json:"resources"`
		}
		// By number, not by the link: the token goes only to the configured address.
		filter.Set("page", strconv.Itoa(number))
		if _, err := c.api.Call(ctx, http.MethodGet, path+"?"+filter.Encode(), nil, &page); err != nil {
			return nil, err
		}
		if page.Pagination == nil {
			return nil, fmt.Errorf("GET %s%s: answered with something other than a list", c.api.URL, path)
		}
		all = append(all, page.Resources...)
		if page.Pagination.Next == nil {
			return all, nil
		}
	}
	return nil, fmt.Errorf("GET %s%s: the list has more than %d pages", c.api.URL, path, maxPages)
}

// A relation names another resource.
type relation struct {
	Data struct {
		GUID string `json:"guid"`
	} `json:"data"`
}
