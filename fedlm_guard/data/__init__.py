"""From `data.source` to each client's rows and the test rows."""
