"""How well risks held: a table in, a frozen result out."""
