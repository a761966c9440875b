"""A run as a page, a spreadsheet or a standard mutation report. It computes no score of its own."""
