"""The spreadsheet page. Every file is opened in a process of its own, never in the server."""
