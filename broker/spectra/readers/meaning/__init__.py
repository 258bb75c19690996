"""What a file's columns, keywords and comments mean, and the spectra that follow from them."""
