package localserver

import "syscall"

// endWithCaller stops the server if its caller dies without calling Stop.
func endWithCaller(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGQUIT }
