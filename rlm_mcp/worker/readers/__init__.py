"""Open files in, text and records out: a file a format. Each imports its library on first use."""
