// Package examples embeds the example service, so that `epoq init` and
// `epoq demo` use the very files that the manual shows.
package examples

import "embed"

// Redis holds, under redis/, a templates repository with one service.
//
//go:embed redis
var Redis embed.FS
