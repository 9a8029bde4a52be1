"""Azure Data Explorer, and the other services that speak its query protocol."""
