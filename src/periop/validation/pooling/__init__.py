"""Whether performance holds from one hospital to the next: `validate` by unit, and `pool`."""
