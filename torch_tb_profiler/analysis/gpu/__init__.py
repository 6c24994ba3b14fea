"""What a GPU does, and why it idles."""
