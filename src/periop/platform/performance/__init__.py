"""How the live predictions have done, and whether another model would do better."""
