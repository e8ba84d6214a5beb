"""CoCo's two generators, which edit an example towards another label."""
