//! Keywords, variables, handlers and the modules that run commands.
