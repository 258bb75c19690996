"""Known things that may be in a spectrum: what they are, the searches for them, and which of them fits best."""
