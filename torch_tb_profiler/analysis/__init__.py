"""Pure functions from a trace and a selection to a typed result, one module a question. Times are nanoseconds."""
