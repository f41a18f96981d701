"""Calling the hospital's servers: the record system and the sign-on. Nothing else in periop makes a call."""
