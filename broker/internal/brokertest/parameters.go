package brokertest

import "strings"

// Declare gives each plan's schemas more parameters, of any type. A version that has been used keeps the schemas that it had.
func (w *World) Declare(names ...string) {
	w.T.Helper()
	const first, nextLine = "size: {type: integer", "\n              "
	w.Edit(ServiceFile, first, strings.Join(names, ": {}"+nextLine)+": {}"+nextLine+first)
}
