"""Functions of finite variables as decision diagrams, behind one small algebra."""
