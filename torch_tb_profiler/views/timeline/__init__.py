"""The Trace view. Times in its replies are whole nanoseconds since the trace's first event."""
