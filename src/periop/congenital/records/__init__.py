"""An audit extract's records: their fields, times, deaths and quality."""
