"""A document as HTML, Word, frames, a notebook's view, or files."""
