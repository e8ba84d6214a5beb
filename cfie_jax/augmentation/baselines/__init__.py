"""The generators that the CoCo paper compares with."""
