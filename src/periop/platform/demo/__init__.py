"""``periop serve --demo``: a made-up hospital, and a stand-in for its record system."""
