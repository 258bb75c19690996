"""The web page for judging alerts by eye."""
