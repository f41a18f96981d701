"""How well risks discriminate, how well they are calibrated, and how useful they are."""
