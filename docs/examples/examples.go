// Package examples embeds the example services, so that `epoq init` and
// `epoq demo` use the very files that the manual shows.
package examples

import "embed"

// Redis holds, under redis/, a templates repository with one service.
//
//go:embed redis
var Redis embed.FS

// MySQL holds, under mysql/, a cluster, schemas that live on it, and their extensions.
//
//go:embed mysql
var MySQL embed.FS
