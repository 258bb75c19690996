"""Changes between the epochs of one object."""
