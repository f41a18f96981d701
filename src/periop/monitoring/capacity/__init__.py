"""Planning critical care."""
