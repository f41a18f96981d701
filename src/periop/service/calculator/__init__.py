"""The bedside calculator: its questions, its results, and the words for them."""
