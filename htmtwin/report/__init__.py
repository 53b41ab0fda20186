"""One self-contained HTML page from the runs under a folder."""
