"""The bedside calculator, the spreadsheet page and the HTTP API."""
