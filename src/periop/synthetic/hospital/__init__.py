"""A made-up hospital's raw records, with the size and prevalences of Bihorac et al., Ann Surg 2019;269:652."""

from periop.synthetic.hospital.hospital import Hospital, synthetic_hospital

__all__ = ["Hospital", "synthetic_hospital"]
