"""Results as HTML and figures. Nothing is computed here."""
