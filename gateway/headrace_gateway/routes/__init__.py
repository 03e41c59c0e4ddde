"""One module for each domain. A route calls the client and returns."""
