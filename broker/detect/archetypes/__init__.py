"""The class and redshift of an ordinary object, from its spectrum alone."""
