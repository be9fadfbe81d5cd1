"""The two dialects of SPUDD."""
