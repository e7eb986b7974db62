"""What each of the vendor's kernel types does, one family a file."""
