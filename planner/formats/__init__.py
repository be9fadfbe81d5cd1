"""One reader and one writer for each language. `reading` and `writing` choose among them."""
