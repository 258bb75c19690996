"""What is published, in files and on topics: the records, their encodings, filters and printed forms."""
