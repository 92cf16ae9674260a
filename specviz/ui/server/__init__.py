"""The server's endpoints, jobs and limits."""
