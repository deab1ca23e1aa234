package instances

var AcceptChange = (*Controller).acceptChange
