"""SMART App Launch: periop opened from a patient's chart."""
