"""What is wrong with a problem itself."""
