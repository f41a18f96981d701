"""The reports of ``validate`` and ``pool``, whose sections other reports borrow."""
