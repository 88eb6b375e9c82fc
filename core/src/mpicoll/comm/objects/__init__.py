"""The lower-case calls, which move Python objects by means of the upper-case ones."""
